#include "proxy/console/console.h"

#include "base/text.h"
#include "connectors/connector.h"

#define HEADERS                                                                             \
    "Content-Type: text/html; charset=UTF-8\r\nCache-Control: no-cache\r\n"                 \
    "Content-Security-Policy: default-src 'none'; connect-src 'self'; form-action 'none'; " \
    "script-src 'unsafe-inline'; style-src 'unsafe-inline'; frame-ancestors 'none'\r\n"

extern const char console_markup[], console_script[];
__asm__(".pushsection .rodata\n"
        "console_markup:\n"
        ".incbin \"proxy/console/head.html\"\n"
        ".byte 0\n"
        "console_script:\n"
        ".incbin \"proxy/console/page.js\"\n"
        ".byte 0\n"
        ".popsection");

struct web_page console_page(struct arena *arena)
{
    struct text kinds = text_new(arena);
    struct connectors all = connectors_all();
    EACH (connector, all)
        if ((*connector)->check_stored) /* The others need a request's body. */
            text_item(&kinds, ", ", "\"%s\"", (*connector)->kind);
    return (struct web_page){
        HEADERS,
        span_of(arena_printf(arena, "%s<script type=module>\nconst KINDS = [%s];\n%s</script>\n",
                             console_markup, kinds.data, console_script))};
}
