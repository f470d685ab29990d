/* Wherever the boundaries fall, the shares are the whole file, and all ranks agree about it. */
#include "ml/data/scratch.h"
#include "support/job.h"

#include <gc/ml.h>

#include <stdio.h>
#include <sys/stat.h>

static void compare_with_whole(gc_group *world, const char *path)
{
    gc_dataset_options options = {.struct_size = sizeof options, .path = path, .classes = true};
    gc_dataset *whole_set, *share_set;
    gc_status status = gc_dataset_load(NULL, &options, &whole_set);
    if (status != GC_OK) {
        char expected[1024];
        snprintf(expected, sizeof expected, "%s", gc_last_error());
        check(strstr(path, "bad"));
        check(gc_dataset_load(world, &options, &share_set) == status);
        assert_string_equal(gc_last_error(), expected);
        return;
    }
    check(!strstr(path, "bad"));
    check_ok(gc_dataset_load(world, &options, &share_set));
    gc_dataset_info whole = {.struct_size = sizeof whole}, share = whole;
    check_ok(gc_dataset_describe(whole_set, &whole));
    check_ok(gc_dataset_describe(share_set, &share));
    check(share.total_rows == whole.rows && share.total_values == whole.total_values);
    check(share.features == whole.features && share.index_base == whole.index_base);
    check(share.class_count == whole.class_count && whole.features <= 8);
    for (size_t k = 0; k < whole.class_count; k++)
        check(share.classes[k] == whole.classes[k]);
    for (size_t k = 0; whole.class_names && k < whole.class_count; k++)
        assert_string_equal(share.class_names[k], whole.class_names[k]);
    for (size_t row = 0; row < share.rows; row++) {
        float mine[8], expected[8];
        check_ok(gc_dataset_copy_rows(share_set, &row, 1, mine));
        check_ok(gc_dataset_copy_rows(whole_set, &(size_t){share.first_row + row}, 1, expected));
        check(share.labels[row] == whole.labels[share.first_row + row]);
        for (size_t i = 0; i < whole.features; i++)
            check(mine[i] == expected[i]);
    }
    if (whole.rows > 1000)
        check(share.rows * gc_group_size(world) * 10 > whole.rows * 8);
    gc_dataset_free(whole_set);
    gc_dataset_free(share_set);
}

static const char *const samples[][2] = {
    {"rows", "\xef\xbb\xbf"
             "2.0 3:1 1:2\r\n\r\n# x\n4\n2 qid:1 7:3\n4.0 0:5\n9\t2:1"},
    {"rows.gz", "1 1:1\r1 2:2\r\r0 5:3\r"},
    {"rows.csv", "\n\"a\",label,b\r\n1,0,2\r\n\r\n3,1,4\r\n,,\n5,-1,6"},
    {"names.csv", "a,y\n1,oak\n2,elm\n3,oak\n4,ash\n5,fir\n6,elm\n"},
    {"bad", "1 1:1\n\n# x\n1 2:2\n1 4:\n1 1:1\n1 1:nan\n"},
    {"bad.csv", "# x\nlabel,a\n1,1\n\n0,2\n1,x\n0,3\n"},
};

/* Blank lines after the rows push each boundary across all of them, a byte at a time. */
static void slide_boundaries(gc_task *task, gc_group *world, void *context)
{
    (void)task, (void)context;
    for (size_t i = 0; i < sizeof samples / sizeof *samples; i++) {
        char text[256];
        size_t length = snprintf(text, sizeof text, "%s", samples[i][1]);
        memset(text + length, strchr(text, '\n') ? '\n' : '\r', sizeof text - length);
        for (size_t size = length; size <= 3 * length; size += 3) {
            check_ok(gc_barrier(world));
            if (gc_group_rank(world) == 0)
                scratch_write(samples[i][0], text, size);
            check_ok(gc_barrier(world));
            compare_with_whole(world, samples[i][0]);
        }
    }
}

static void boundaries_fall_anywhere(void **state)
{
    (void)state;
    test_job_run(&(test_job){.size = 3, .body = slide_boundaries});
}

static void load_each(gc_task *task, gc_group *world, void *context)
{
    (void)task;
    for (const char **path = context; *path; path++)
        compare_with_whole(world, *path);
}

static void ranks_may_outnumber_rows(void **state)
{
    (void)state;
    const uint8_t images[] = {0, 0, 8, 2, 0, 0, 0, 3, 0, 0, 0, 2, 1, 2, 3, 4, 5, 6};
    scratch_write("labels.gz", (uint8_t[]){0, 0, 8, 1, 0, 0, 0, 3, 7, 3, 5}, 11);
    const char *paths[] = {scratch_text("one", "1 1:1"),
                           scratch_text("two.csv", "y,a\n1,2\n3,4\n"),
                           scratch_write("images.gz", images, sizeof images),
                           scratch_write("bad-idx", images, sizeof images - 1),
                           scratch_text("bad-empty", ""),
                           "bad-absent",
                           NULL};
    test_job_run(&(test_job){.size = 5, .body = load_each, .context = paths});
}

static void a_large_archive_is_shared_evenly(void **state)
{
    (void)state;
    static char text[6 << 20];
    for (size_t used = 0, row = 0; used + 400 < sizeof text; row++)
        used += sprintf(text + used, "%zu 3:%zu #%300zu\n", row % 3, row, row * 2654435761u);
    const char *paths[] = {scratch_text("large.gz", text), scratch_text("bad.gz", text), NULL};
    scratch_cut("bad.gz", 100000);
    test_job_run(&(test_job){.size = 3, .body = load_each, .context = paths});
}

static void load_what_cannot_be_shared(gc_task *task, gc_group *world, void *context)
{
    (void)task, (void)context;
    gc_dataset *dataset;
    gc_dataset_options options = {.struct_size = sizeof options, .path = "fifo"};
    check_error(gc_dataset_load(world, &options, &dataset), GC_ERR_IO, "cannot share a pipe");
    options.path = gc_group_rank(world) == 0 ? "mine" : "yours";
    check_error(gc_dataset_load(world, &options, &dataset), GC_ERR_IO, "different files");
    options.path = gc_group_rank(world) == 0 ? "mine" : "absent";
    check_error(gc_dataset_load(world, &options, &dataset), GC_ERR_IO, "absent: cannot read");
    check_ok(gc_barrier(world));
}

static void pipes_and_unequal_copies_are_refused(void **state)
{
    (void)state;
    check(mkfifo("fifo", 0600) == 0);
    scratch_text("mine", "1 1:1\n");
    scratch_text("yours", "1 1:1\n0 1:2\n");
    test_job_run(&(test_job){.size = 2, .body = load_what_cannot_be_shared});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(boundaries_fall_anywhere),
        cmocka_unit_test(ranks_may_outnumber_rows),
        cmocka_unit_test(a_large_archive_is_shared_evenly),
        cmocka_unit_test(pipes_and_unequal_copies_are_refused),
    };
    return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}
