/* A source, line by line. */
#ifndef GC_ML_DATA_LINES_H
#define GC_ML_DATA_LINES_H

#include "ml/data/source.h"

enum {
    GC_LINE_MAX = 1 << 28
};

/* Without its line break, byte-order mark or outer spaces. The byte at `end` is NUL. */
typedef struct gc_line {
    char *start, *end;
} gc_line;

typedef struct gc_lines {
    gc_source *source;
    char newline;
    uint64_t offset; /* Of the next line. */
    char *buffer;
    size_t capacity, next, filled;
    bool at_end;
} gc_lines;

/* `lines` is zeroed, or was started before. */
gc_status gc_lines_start(gc_lines *lines, gc_source *source, char newline, uint64_t offset);

/* After the last line, `line->start` is NULL. A line is valid until the next call. */
gc_status gc_lines_next(gc_lines *lines, gc_line *line);

void gc_lines_free(gc_lines *lines);

static inline bool gc_is_blank(char c)
{
    return c == ' ' || c == '\t';
}

static inline const char *gc_skip_blanks(const char *text)
{
    while (gc_is_blank(*text))
        text++;
    return text;
}

#endif
