/* Data sets, shared out over a group: LIBSVM, CSV and IDX files, or the members' own arrays. */
#ifndef GROUPCOMM_ML_DATA_H
#define GROUPCOMM_ML_DATA_H

#include <gc/group.h>
#include <gc/type.h>

GC_BEGIN_DECLS

#define GC_DATASET_MAX_FEATURES 67108864
#define GC_DATASET_MAX_CLASSES 4096
#define GC_DATASET_MAX_NAME 255 /**< Bytes in the name of a class. */

/** One rank's rows: a consecutive part of the whole. It never changes, so threads may share it. */
typedef struct gc_dataset gc_dataset;

typedef enum gc_index_base {
    GC_INDEX_AUTO = 0, /**< From zero if the file has an index 0, and otherwise from one. */
    GC_INDEX_FROM_ZERO = 1,
    GC_INDEX_FROM_ONE = 2
} gc_index_base;

typedef struct gc_dataset_options {
    size_t struct_size;
    const char *path;
    /** IDX: the labels' file. By default, path with "images" as "labels" and "idx3" as "idx1". */
    const char *labels_path;
    /**
     * CSV: a name from the header, a number from 1, "last" or "none". By default, the column named
     * label, class, target or y; without a header, the first.
     */
    const char *label_column;
    /** The training set, for a test set: indices and named columns then mean the same in both. */
    const gc_dataset *like;
    gc_index_base index_base; /**< LIBSVM. */
    bool classes;             /**< Labels are classes: whole numbers, or in CSV also names. */
    GC_SKIP_PADDING;
    const char *weights_path; /**< A text file with each row's weight on a line. */
    /** CSV: the rows' weights, as a name or a number from 1. With `like`, a name may be absent. */
    const char *weight_column;
    const char *ignored_columns; /**< CSV: likewise, with commas between them. */
} gc_dataset_options;

typedef enum gc_dataset_layout {
    GC_DATASET_SPARSE = 1, /**< Row r is values and columns from row_starts[r] to [r + 1]. */
    GC_DATASET_DENSE = 2,  /**< Row r starts at values[r * features]. */
    GC_DATASET_BYTES = 3   /**< Row r starts at bytes[r * features]; a byte b stands for b / 255. */
} gc_dataset_layout;

/** The arrays belong to the data set. */
typedef struct gc_dataset_info {
    size_t struct_size;

    /* The same on every rank. */
    size_t total_rows;
    size_t total_values; /**< How many are stored. */
    size_t features;
    const double *classes; /**< The distinct labels, ascending, if the options said classes. */
    size_t class_count;
    gc_dataset_layout layout;
    gc_index_base index_base; /**< As the file counts; GC_INDEX_AUTO if it has no indices. */
    bool labelled;            /**< If not, every label is 0. */
    bool from_pipe;           /**< It cannot be loaded again. */

    /* This rank's share, which may be empty. */
    size_t first_row;
    size_t rows;
    const double *labels;
    const double *values;
    const uint32_t *columns; /**< From zero, and ascending in each row. */
    const size_t *row_starts;
    const uint8_t *bytes;
    /** A row of weight n counts as n rows, and one of weight 0 adds no class. NULL if all are 1. */
    const double *weights;

    /* The same on every rank. */
    double total_weight;
    /** If the labels were names: those, in strcmp()'s order, then NULL. Labels are places here. */
    const char *const *class_names;
} gc_dataset_info;

/**
 * A collective in which each member reads its own share of one file; with a NULL @p group, the
 * caller reads all of it. The content decides the format. The caller frees @p dataset. After a
 * change of membership, load again. A pipe can be read only by a group of one.
 *
 * These failures are the same on every member, with the same text, and leave the group usable:
 * @retval GC_ERR_IO     The file cannot be read.
 * @retval GC_ERR_FORMAT The error gives the file, the first bad line and the cause.
 */
GC_EXPORT gc_status gc_dataset_load(gc_group *group, const gc_dataset_options *options,
                                    gc_dataset **dataset);

/** One member's rows. With none, only struct_size and flags matter. */
typedef struct gc_dataset_arrays {
    size_t struct_size;
    size_t rows, features;
    const void *values; /**< Row after row, or the stored values of sparse rows. */
    /** For sparse rows (CSR), rows + 1 places in values and columns; otherwise NULL. */
    const void *row_starts;
    const void *columns;   /**< From zero, in any order, and once in a row. */
    const double *labels;  /**< NULL for rows that only need predictions. */
    const double *weights; /**< From 0 up; NULL if all are 1. */
    gc_type value_type;    /**< GC_FLOAT64 or GC_FLOAT32. */
    gc_type index_type;    /**< Of row_starts and columns: GC_INT32 or GC_INT64. */
    uint64_t flags;        /**< Of gc_dataset_flag. */
} gc_dataset_arrays;

typedef enum gc_dataset_flag {
    GC_DATASET_CLASSES = 1 /**< Labels are classes, so they must be whole numbers. */
} gc_dataset_flag;

/**
 * A collective that makes a data set of every member's own rows, in the order of their ranks; with
 * a NULL @p group, of the caller's. It copies the arrays, as doubles. The classes are those of all
 * members. The caller frees @p dataset.
 *
 * This failure is the same on every member, with the same text, and leaves the group usable:
 * @retval GC_ERR_INVALID A number is not finite, an index or a weight is out of range, no row has
 *                        any weight, or the members' rows differ in width, layout or labelling.
 */
GC_EXPORT gc_status gc_dataset_create(gc_group *group, const gc_dataset_arrays *arrays,
                                      gc_dataset **dataset);

/** Fills in @p info, whose struct_size the caller has set. Fails only on a bad argument. */
GC_EXPORT gc_status gc_dataset_describe(const gc_dataset *dataset, gc_dataset_info *info);

/**
 * Writes @p count of this rank's rows to @p batch, `features` values each, whatever the layout.
 *
 * @retval GC_ERR_INVALID One of @p rows is not below this rank's row count.
 */
GC_EXPORT gc_status gc_dataset_copy_rows(const gc_dataset *dataset, const size_t *rows,
                                         size_t count, float *batch);

/** NULL is ignored. */
GC_EXPORT void gc_dataset_free(gc_dataset *dataset);

GC_END_DECLS

#endif
