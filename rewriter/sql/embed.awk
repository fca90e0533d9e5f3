# Turns a .sql file into a C header. rewriter/sql/template.h has the format.
/^-- name: / { printf "\n#define %s_SQL", toupper($3); gap = ""; next }
/^[ \t]*(--|$)/ { next }
{
    sub(/^[ \t]+/, "")
    line = ""
    for (i = 1; i <= length($0); i++) {
        byte = substr($0, i, 1)
        line = line (index("\\\"?", byte) ? "\\" : "") byte
    }
    printf " \\\n    \"%s%s\"", (line ~ /^\)/ ? "" : gap), line
    gap = line ~ /\($/ ? "" : " "
}
END { print "" }
