/* The calendar repeats every 400 years, which is just the span that these servers know. So a time
 * is moved into it by whole cycles, and the year is put right afterwards. */
#include "rewriter/types/far_times.h"

#include "rewriter/types/convert_scalar.h"
#include "rewriter/types/text_forms.h"

bool type_holds_far_times(const struct type *type)
{
    EACH (field, type->fields)
        if (type_holds_far_times(field->type))
            return true;
    return type->kind == TYPE_TIME && type->bits != 32;
}

const char *far_time_print(struct arena *arena, const char *seconds)
{
    /* clang-format off */
    static const char template[] =
        LET("far", "toInt64($x)",
        LET("near", "toInt64(positiveModulo(far - " FIRST_NEAR_SECOND ", toInt64(" CYCLE_SECONDS "))) + "
                    FIRST_NEAR_SECOND,
        LET("year", "toString(toYear(" TIME_OF("near") ") + intDiv(far - near, " CYCLE_SECONDS ") * 400)",
            "concat(if(length(year) < 4, leftPad(year, 4, '0'), year), "
            "substring(toString(" TIME_OF("near") "), 5))")));
    /* clang-format on */
    return sql_fill(arena, template, seconds);
}
