#include "rewriter/formats/file_kind.h"

#include "base/error.h"
#include "base/text.h"

#define TAR_MARK_AT 257
#define IS_TAR "is a tar archive. Unpack it"
#define IS_UTF16 "is in UTF-16. Save it as UTF-8"

struct by_extension {
    const char *extensions;
    const char *meaning;
};

static const char *look_up(const struct by_extension *table, const char *path)
{
    const char *dot = strrchr(path, '.');
    for (; dot && table->extensions; table++)
        if (string_in(dot + 1, table->extensions))
            return table->meaning;
    return NULL;
}

const char *compression_from_name(const char *path)
{
    static const struct by_extension compressions[] = {
        {"gz gzip", "gzip"},    {"zst zstd", "zstd"}, {"xz lzma", "xz"},
        {"bz2", "bz2"},         {"lz4", "lz4"},       {"br", "br"},
        {"deflate", "deflate"}, {"snappy", "snappy"}, {NULL, NULL}};
    return look_up(compressions, path);
}

static const char *without_compression(struct arena *arena, const char *path)
{
    return compression_from_name(path)
               ? arena_copy(arena, path, (size_t)(strrchr(path, '.') - path))
               : path;
}

const char *format_from_name(struct arena *arena, const char *path)
{
    static const struct by_extension formats[] = {{"parquet parq pq", "Parquet"},
                                                  {"orc", "ORC"},
                                                  {"avro", "Avro"},
                                                  {"arrow feather", "Arrow"},
                                                  {"native", "Native"},
                                                  {"json jsonl ndjson", "JSONEachRow"},
                                                  {"csv", "CSV"},
                                                  {"tsv tab", "TSV"},
                                                  {NULL, NULL}};
    return look_up(formats, without_compression(arena, path));
}

enum status file_name_check(struct arena *arena, const char *path, struct error *err)
{
    static const struct by_extension problems[] = {
        {"tar tgz", IS_TAR},
        {"zip", "is a zip archive. Unpack it"},
        {"7z rar", "is an archive. Unpack it"},
        {"xlsx xlsm xlsb ods", "is a spreadsheet. Save it as CSV"},
        {NULL, NULL}};
    const char *problem = look_up(problems, without_compression(arena, path));
    return problem ? error_set(err, CH_INCORRECT_DATA, "%s", problem) : ST_OK;
}

/* Without a byte order mark, it shows by a NUL beside each ASCII character. */
static bool is_utf16(struct span start)
{
    const char *byte = start.data;
    return start.size >= 4 && !byte[0] != !byte[1] && !byte[0] == !byte[2] && !byte[1] == !byte[3];
}

enum status format_from_content(struct span start, const char *head, const char **format,
                                struct error *err)
{
    static const struct {
        const char *magic;
        const char *format;
        const char *problem;
    } signatures[] = {
        {"PAR1", "Parquet", NULL},
        {"Obj\x01", "Avro", NULL},
        {"ARROW1", "Arrow", NULL},
        {"\xFF\xFF\xFF\xFF", "ArrowStream", NULL},
        {"\3757zXZ", NULL, "is compressed with xz, so its name must end in .xz"},
        {"BZh91AY&SY", NULL, "is compressed with bzip2, so its name must end in .bz2"},
        {"\x04\x22\x4D\x18", NULL, "is compressed with lz4, so its name must end in .lz4"},
        {"\xD0\xCF\x11\xE0", NULL, "is an old Office file. Save it as CSV"},
        {"\x89PNG", NULL, "is an image"},
        {"\xFF\xD8\xFF", NULL, "is an image"},
        {"%PDF-", NULL, "is a PDF"},
        {"SQLite format 3", NULL, "is an SQLite database"},
        {"\x1F\x8B", NULL, "is compressed with gzip, so its name must end in .gz"},
        {"\x28\xB5\x2F\xFD", NULL, "is compressed with zstd, so its name must end in .zst"},
        {"PK\x03\x04", NULL, "is a zip archive or a spreadsheet. Unpack it, or save it as CSV"},
        {"\xFF\xFE", NULL, IS_UTF16},
        {"\xFE\xFF", NULL, IS_UTF16},
    };
    for (size_t i = 0; i < COUNT_OF(signatures); i++) {
        size_t size = strlen(signatures[i].magic);
        if (start.size < size || memcmp(start.data, signatures[i].magic, size) != 0)
            continue;
        *format = signatures[i].format;
        return *format ? ST_OK : error_set(err, CH_INCORRECT_DATA, "%s", signatures[i].problem);
    }
    /* Both kinds of tar end the mark with a NUL, the second after two spaces. */
    if (start.size >= SIGNATURE_BYTES && (memcmp(start.data + TAR_MARK_AT, "ustar", 6) == 0 ||
                                          memcmp(start.data + TAR_MARK_AT, "ustar  ", 8) == 0))
        return error_set(err, CH_INCORRECT_DATA, IS_TAR);
    if (is_utf16(start))
        return error_set(err, CH_INCORRECT_DATA, IS_UTF16);
    bool is_binary = strstr(head, "\\0") || strpbrk(head, "\x01\x02\x03\x04\x05\x06\x07\x08");
    head += string_starts_with(head, "\xEF\xBB\xBF") ? 3 : 0;
    const char *first = head + strspn(head, " \t\r\n[");
    *format = string_starts_with(head, "ORC") && is_binary ? "ORC"
              : *first == '{'                              ? "JSONEachRow"
                                                           : DELIMITED;
    return ST_OK;
}

bool format_is_delimited(const char *format)
{
    return string_equal(format, DELIMITED) || strncasecmp(format, "CSV", 3) == 0 ||
           strncasecmp(format, "TSV", 3) == 0 || strncasecmp(format, "TabSeparated", 12) == 0;
}

bool format_is_json(const char *format)
{
    return string_in(format, "JSONEachRow JSONLines JSONL NDJSON JSON");
}

bool format_is_text(const char *format)
{
    return format_is_delimited(format) || strncasecmp(format, "JSON", 4) == 0 ||
           strncasecmp(format, "CustomSeparated", 15) == 0 ||
           string_in(format, "NDJSON LineAsString TSKV Values Regexp Template");
}
