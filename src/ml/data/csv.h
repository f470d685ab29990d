/* Numbers in columns, separated by commas, semicolons, tabs or bars. */
#ifndef GC_ML_DATA_CSV_H
#define GC_ML_DATA_CSV_H

#include "ml/data/dataset.h"
#include "ml/data/lines.h"

typedef enum gc_csv_role {
    GC_CSV_FEATURE,
    GC_CSV_LABEL,
    GC_CSV_WEIGHT,
    GC_CSV_IGNORED,
    GC_CSV_EMPTY /* Left by a delimiter that ends the line. */
} gc_csv_role;

typedef struct gc_csv {
    char delimiter;
    size_t field_count;
    unsigned char *roles; /* One for each field, from malloc. */
    bool has_header;
    /* The label's heading, if numbers stand beside it: the line may be a row of that class. */
    char doubtful_heading[8];
} gc_csv;

/* Whether the line has nothing but delimiters, or only names one, as spreadsheets write them. */
bool gc_csv_is_filler(gc_line line);

/* The fields of a line under its likeliest delimiter. */
size_t gc_csv_count_fields(gc_line line);

/* Learns the columns from the first line, a header or a row, and sets the data set's width. */
gc_status gc_csv_start(gc_csv *reader, gc_line line, const gc_dataset_options *options,
                       gc_dataset *dataset);

/* Whether a row's label is a name. The first row decides that for all. */
bool gc_csv_has_name(const gc_csv *reader, gc_line line);

gc_status gc_csv_add_row(const gc_csv *reader, gc_line line, gc_dataset *dataset);

#endif
