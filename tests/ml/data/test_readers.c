/* Each format as people save it, and what is said of a file that is wrong. */
#include "ml/data/scratch.h"

#include <gc/ml.h>

#include <stdio.h>
#include <unistd.h>

#define OPTIONS(...) (&(gc_dataset_options){.struct_size = sizeof(gc_dataset_options), __VA_ARGS__})

static gc_dataset_info describe(const gc_dataset *dataset)
{
    gc_dataset_info info = {.struct_size = sizeof info};
    check_ok(gc_dataset_describe(dataset, &info));
    return info;
}

/* Every spelling in these tests is of the same three rows. */
static void check_sample(const gc_dataset_options *options)
{
    static const float expected[] = {0.5f, 0, -2, 0, 0, 0, 0, 1e-3f, 4};
    gc_dataset *dataset;
    check_ok(gc_dataset_load(NULL, options, &dataset));
    gc_dataset_info info = describe(dataset);
    check(info.rows == 3 && info.total_rows == 3 && info.features == 3);
    check(info.labels[0] == 1 && info.labels[1] == -1 && info.labels[2] == 1);
    float batch[9];
    check_ok(gc_dataset_copy_rows(dataset, (size_t[]){0, 1, 2}, 3, batch));
    for (size_t i = 0; i < 9; i++)
        check(batch[i] == expected[i]);
    check_error(gc_dataset_copy_rows(dataset, (size_t[]){3}, 1, batch), GC_ERR_INVALID, "row 3");
    gc_dataset_free(dataset);
}

static void check_refused(const gc_dataset_options *options, gc_status status, const char *words)
{
    gc_dataset *dataset = NULL;
    if (gc_dataset_load(NULL, options, &dataset) != status || !strstr(gc_last_error(), words))
        fail_msg("expected \"%s\", not \"%s\"", words, dataset ? "success" : gc_last_error());
    check(!dataset);
}

static void every_spelling_gives_the_same_rows(void **state)
{
    (void)state;
    const char *spellings[] = {
        "1 1:0.5 3:-2\n-1\n1 2:0.001 3:4\n",
        "+1 1:.5 3:-2.\r\n-1 \r\n+1.0 2:1E-3 3:+4",
        "1 1:0.5 3:-2\r-1\r1 2:0.001 3:4\r",
        "\xef\xbb\xbf# a, b; c\n\n1\t1:0.5\t3:-2\t\n \t\n-1#x\n  1 2:1e-3   3:4 # 5:6\n\n",
        "1 qid:7 3:-2 1:0.5\n-1 qid:7\n1 qid:8 3:4 1:0 2:0.001\n",
        "1 0:0.5 2:-2\n-1\n1 1:0.001 2:4\n",
        "1,0.5,0,-2\n-1,0,0,0\n1,0,0.001,4\n",
        "\xef\xbb\xbf\"a, m\",b,Label,c\r\n0.5,0,1,-2\r\n,,,\r\n\"0\",0, -1 ,0\r\n0,1e-3,1,4",
        "sep=;\na;b;c;class;\n0.5;0;-2;1;\n0;0;0;-1;\n0;0.001;4;1;\n",
        "y\ta\tb\tc\n1\t0.5\t0\t-2\n-1\t0\t0\t0\n1\t0\t0.001\t4\n",
        ",0,1,2,target\nx,0.5,0,-2,1\ny,0,0,0,-1\nz,0,0.001,4,1\n",
        "# a,b,c,label\n0.5,0,-2,1\n0,0,0,-1\n# remark\n0,0.001,4,1\n",
    };
    for (size_t i = 0; i < sizeof spellings / sizeof *spellings; i++) {
        check_sample(OPTIONS(.path = scratch_text("rows", spellings[i]), .classes = true));
        check_sample(OPTIONS(.path = scratch_text("rows.gz", spellings[i])));
    }
}

static void the_label_column_can_be_chosen(void **state)
{
    (void)state;
    const char *path = scratch_text("rows.csv", "a,y,c,d\n0.5,0,-2,1\n0,0,0,-1\n0,0.001,4,1\n");
    check_sample(OPTIONS(.path = path, .label_column = "d"));
    check_sample(OPTIONS(.path = path, .label_column = "4"));
    check_sample(OPTIONS(.path = path, .label_column = "last"));
    const char *wide =
        scratch_text("wide", "id,a,b,c,day,y\nk1,0.5,0,-2,,1\nk2,0,0,0,1/2,-1\nk3,0,1e-3,4,x,1\n");
    check_sample(OPTIONS(.path = wide, .ignored_columns = "ID, 5"));
    check_refused(OPTIONS(.path = wide, .ignored_columns = "id,z"), GC_ERR_FORMAT,
                  "\"z\" to ignore");
    check_refused(OPTIONS(.path = wide, .ignored_columns = "y"), GC_ERR_FORMAT, "is the label");
    check_refused(OPTIONS(.path = path, .label_column = "5"), GC_ERR_FORMAT, "no label column");
    check_refused(OPTIONS(.path = path, .label_column = "0"), GC_ERR_FORMAT, "no label column");
    check_refused(OPTIONS(.path = path, .label_column = "18446744073709551620"), GC_ERR_FORMAT,
                  "no label column");

    gc_dataset *dataset;
    check_ok(gc_dataset_load(NULL, OPTIONS(.path = path, .label_column = "none"), &dataset));
    check(describe(dataset).features == 4 && !describe(dataset).labelled);
    gc_dataset_free(dataset);
}

static void mistakes_name_the_file_line_and_cause(void **state)
{
    (void)state;
    const char *cases[][2] = {
        {"1 1:1\n\n-1 4:\n", "bad:3: the value of index 4 is missing"},
        {"1 1:1\n-1 4: 5\n", "bad:2: the value of index 4 is missing"},
        {"1 1:NaN\n", "bad:1: the value of index 1, \"NaN\", is not a finite"},
        {"1 1:1e999\n", "is not a finite"},
        {"1 1:0,5\n", "\"0,5\", has a comma"},
        {"1 1:0x10\n", "\"0x10\", is not a number"},
        {"1 2:1 1:1 2:3\n", "the index 2 is repeated"},
        {"1 1:1 4294967297:1\n", "the index 4294967297 is past the limit"},
        {"1 1:1 18446744073709551617:1\n", "past the limit"},
        {"1 0:1 67108864:1\n", "more than 67108864 features"},
        {"1 1:1 -3:1\n", "\"-3:1\" is not a whole number"},
        {"1 1:1 0.5\n", "\"0.5\" is not index:value"},
        {"1:1 2:1\n", "has no label"},
        {"1 1:1\n\033[2J 1:1\n", "bad:2: the label, \"?[2J\", is not a number"},
        {"1 1:1\n2.5 1:1\n", "bad:2: the label 2.5 cannot name a class"},
        {"# nothing\n\n", "bad: there are no rows"},
        {"", "bad: there are no rows"},
        {"label,a\n", "bad: there are no rows"},
        {"BZh91AY&SY", "bzip2"},
        {"\xff\xfe"
         "1",
         "UTF-16"},
        {"label,a,b\n1,2,3\n1,2\n", "bad:3: the row has 2 columns, but the header has 3"},
        {"1,2,3\n1,2,3,4\n", "bad:2: the row has 4 columns, but the first row has 3"},
        {"1,2,3\n1,,3\n", "bad:2: the value in column 2 is missing"},
        {"1,2,3\n#N/A,2,3\n", "bad:2: the label in column 1, \"#N/A\", is not a number"},
        {"1,2,\n1,2,3\n", "bad:2: column 3 has a value"},
        {"1;2,5;3,5\n", "bad:1: the value in column 2, \"2,5\", has a comma"},
        {"1,NA,3\n1,2,3\n", "bad:1: the value in column 2, \"NA\""},
        {"a,b\n1,2\n", "bad:1: the header has no column named label"},
        {"y,label\n1,2\n", "several columns could be the label"},
        {"0,1,2,3,4\n1,1,1,1,1\n", "could be a header or a row"},
        {"a,y\n1,oak\n2,\n", "bad:3: the label in column 2, \"\", is missing or a number"},
        {"a,y\n1,oak\n2,3\n", "bad:3: the label in column 2, \"3\", is missing or a number"},
        {"a,y\n1,NA\n2,oak\n", "bad:2: the label in column 2, \"NA\", is not a number"},
        {"a,y\n1,o\033k\n", "bad:2: \"o?k\" cannot name a class"},
        {"1,2,oak\n", "\"oak\", is not a number; choose that column as the label"},
        {"y,1,2\nn,3,4\ny,5,6\n", "bad:3: \"y\" is a class, so the first line may be no header"},
        {"Survey\nlabel,a\n1,2\n", "bad:1: \"Survey\" is a single column"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        check_refused(OPTIONS(.path = scratch_text("bad", cases[i][0]), .classes = true),
                      GC_ERR_FORMAT, cases[i][1]);
    check_refused(OPTIONS(.path = "absent"), GC_ERR_IO, "absent: cannot read: No such file");
    check_refused(OPTIONS(.path = "."), GC_ERR_IO, "is a directory");
    check_refused(OPTIONS(.path = "/dev/zero"), GC_ERR_IO, "is a device");
}

static void classes_may_have_names(void **state)
{
    (void)state;
    const char *spellings[] = {"a,class\n1,red oak\n2,ash\n3,red oak\n",
                               "\xef\xbb\xbf\"red oak\";1\r\n\r\n ash ;2\r\nred oak;3"};
    for (size_t i = 0; i < sizeof spellings / sizeof *spellings; i++) {
        gc_dataset *dataset;
        check_ok(gc_dataset_load(
            NULL, OPTIONS(.path = scratch_text("rows", spellings[i]), .classes = true), &dataset));
        gc_dataset_info info = describe(dataset);
        check(info.rows == 3 && info.class_count == 2 && !info.class_names[2]);
        check(info.labels[0] == 1 && info.labels[1] == 0 && info.labels[2] == 1);
        assert_string_equal(info.class_names[0], "ash");
        assert_string_equal(info.class_names[1], "red oak");
        gc_dataset_free(dataset);
    }
}

static void weights_come_from_a_file_or_a_column(void **state)
{
    (void)state;
    const char *rows = scratch_text("rows", "1,5\n2,6\n3,7\n");
    const char *table = scratch_text("table", "y,w,a\n1,2,5\n2,0,6\n3,.5,7\n");
    const char *weights = scratch_text("weights", "\xef\xbb\xbf# w\r\n2\r\n\r\n 0\r\n5e-1");
    const gc_dataset_options *ways[] = {
        OPTIONS(.path = rows, .classes = true, .weights_path = weights),
        OPTIONS(.path = rows, .classes = true, .weights_path = scratch_text("mac", "2\r0\r.5\r")),
        OPTIONS(.path = table, .classes = true, .weight_column = "W"),
        OPTIONS(.path = table, .classes = true, .weight_column = "2")};
    for (size_t i = 0; i < sizeof ways / sizeof *ways; i++) {
        gc_dataset *dataset;
        check_ok(gc_dataset_load(NULL, ways[i], &dataset));
        gc_dataset_info info = describe(dataset);
        check(info.features == 1 && info.values[2] == 7 && info.total_weight == 2.5);
        check(info.weights[0] == 2 && info.weights[1] == 0 && info.weights[2] == 0.5);
        check(info.class_count == 2 && info.classes[1] == 3);
        gc_dataset_free(dataset);
    }
    const char *cases[][2] = {{"1\n1\n", "ends after 2 weights, but there are 3 rows"},
                              {"1\n1\n1\n1\n", "bad:4: there are more weights"},
                              {"1\n-1\n1\n", "bad:2: the weight -1 is negative"},
                              {"1\n1,5\n1\n", "bad:2: the weight, \"1,5\", has a comma"},
                              {"0\n0\n0\n", "every row's weight is zero"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        check_refused(OPTIONS(.path = rows, .weights_path = scratch_text("bad", cases[i][0])),
                      GC_ERR_FORMAT, cases[i][1]);
    check_refused(OPTIONS(.path = table, .weight_column = "v"), GC_ERR_FORMAT, "\"v\" of weights");
    check_refused(OPTIONS(.path = table, .weight_column = "y"), GC_ERR_FORMAT, "is the label");
}

static void classes_are_limited(void **state)
{
    (void)state;
    static char text[8 * GC_DATASET_MAX_CLASSES];
    for (int label = 0, used = 0; label <= GC_DATASET_MAX_CLASSES; label++)
        used += sprintf(text + used, "%d\n", label);
    check_refused(OPTIONS(.path = scratch_text("many", text), .classes = true), GC_ERR_FORMAT,
                  "many:4097: there are more than 4096 classes");
}

static void a_test_file_follows_the_training_file(void **state)
{
    (void)state;
    gc_dataset *train, *test;
    check_ok(gc_dataset_load(NULL, OPTIONS(.path = scratch_text("train", "1 0:1\n")), &train));
    check_ok(gc_dataset_load(NULL, OPTIONS(.path = scratch_text("test", "1 2:1\n"), .like = train),
                             &test));
    check(describe(test).columns[0] == 2 && describe(test).features == 3);
    gc_dataset_free(train);
    gc_dataset_free(test);

    check_ok(gc_dataset_load(NULL, OPTIONS(.path = "test"), &train));
    check_refused(OPTIONS(.path = "train", .like = train), GC_ERR_FORMAT, "train:1: there is an");
    gc_dataset_free(train);

    check_ok(gc_dataset_load(NULL, OPTIONS(.path = scratch_text("a", "y,u,v\n1,2,3\n")), &train));
    check_refused(OPTIONS(.path = scratch_text("b", "y,v,u\n1,2,3\n"), .like = train),
                  GC_ERR_FORMAT, "feature 1 is \"v\" here, but \"u\"");
    gc_dataset_free(train);
}

static void a_line_may_be_longer_than_a_read(void **state)
{
    (void)state;
    static char text[1 << 20] = "1";
    for (int index = 60000, used = 1; index > 0; index--)
        used += sprintf(text + used, " %d:%d", index, index % 7);
    gc_dataset *dataset;
    check_ok(gc_dataset_load(NULL, OPTIONS(.path = scratch_text("long", text)), &dataset));
    gc_dataset_info info = describe(dataset);
    check(info.rows == 1 && info.row_starts[1] == 60000);
    for (uint32_t i = 0; i < 60000; i++)
        check(info.columns[i] == i && info.values[i] == (i + 1) % 7);
    gc_dataset_free(dataset);
}

static void a_pipe_is_read(void **state)
{
    (void)state;
    const char text[] = "1 1:0.5 3:-2\n-1\n1 2:0.001 3:4\n";
    int ends[2];
    check(pipe(ends) == 0 && write(ends[1], text, strlen(text)) > 0 && close(ends[1]) == 0);
    char path[32];
    snprintf(path, sizeof path, "/dev/fd/%d", ends[0]);
    check_sample(OPTIONS(.path = path));
    close(ends[0]);
}

static void a_cut_archive_is_refused(void **state)
{
    (void)state;
    for (size_t cut = 1; cut < 30; cut++) {
        scratch_cut(scratch_text("cut.gz", "1 1:0.5 3:-2\n-1\n1 2:0.001 3:4\n"), cut);
        check_refused(OPTIONS(.path = "cut.gz"), GC_ERR_FORMAT, "archive is truncated");
    }
}

static void idx_files_come_in_pairs(void **state)
{
    (void)state;
    const uint8_t images[] = {0, 0, 8, 3, 0, 0, 0, 2, 0, 0, 0, 1, 0, 0, 0, 2, 0, 255, 51, 102, 9};
    const uint8_t labels[] = {0, 0, 8, 1, 0, 0, 0, 2, 7, 3};
    const char *path = scratch_write("a-images-idx3-ubyte.gz", images, sizeof images - 1);
    check_refused(OPTIONS(.path = path), GC_ERR_IO, "no labels file");
    const char *beside = scratch_write("a-labels-idx1-ubyte", labels, sizeof labels);

    gc_dataset *dataset;
    check_ok(gc_dataset_load(NULL, OPTIONS(.path = path, .classes = true), &dataset));
    gc_dataset_info info = describe(dataset);
    check(info.rows == 2 && info.features == 2 && info.labels[0] == 7 && info.labels[1] == 3);
    check(info.class_count == 2 && info.classes[0] == 3 && info.layout == GC_DATASET_BYTES);
    float batch[4];
    check_ok(gc_dataset_copy_rows(dataset, (size_t[]){1, 0}, 2, batch));
    check(batch[0] == 0.2f && batch[1] == 0.4f && batch[2] == 0 && batch[3] == 1);
    gc_dataset_free(dataset);

    check_refused(OPTIONS(.path = beside), GC_ERR_FORMAT, "holds labels");
    check_refused(OPTIONS(.path = path, .labels_path = path), GC_ERR_FORMAT, "not a label for");
    check_refused(OPTIONS(.path = scratch_write("long", images, sizeof images)), GC_ERR_FORMAT,
                  "long: the file is longer");
    check_refused(OPTIONS(.path = scratch_write("short", images, sizeof images - 2)), GC_ERR_FORMAT,
                  "short: the file is truncated");
    const uint8_t boast[] = {0, 0, 14, 2, 255, 255, 255, 255, 3, 255, 255, 255};
    check_refused(OPTIONS(.path = scratch_write("boast", boast, sizeof boast)), GC_ERR_FORMAT,
                  "truncated");

    uint8_t floats[] = {0, 0, 13, 2, 0, 0, 0, 2, 0, 0, 0, 1, 0xbf, 0xc0, 0, 0, 0x40, 0, 0, 0};
    scratch_write("floats", floats, sizeof floats);
    check_ok(gc_dataset_load(NULL, OPTIONS(.path = "floats", .labels_path = beside), &dataset));
    check(describe(dataset).values[0] == -1.5 && describe(dataset).values[1] == 2);
    gc_dataset_free(dataset);
    floats[16] = floats[17] = 0xff;
    check_refused(OPTIONS(.path = scratch_write("floats", floats, sizeof floats)), GC_ERR_FORMAT,
                  "row 2 has a value that is not a finite");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_spelling_gives_the_same_rows),
        cmocka_unit_test(the_label_column_can_be_chosen),
        cmocka_unit_test(mistakes_name_the_file_line_and_cause),
        cmocka_unit_test(classes_may_have_names),
        cmocka_unit_test(weights_come_from_a_file_or_a_column),
        cmocka_unit_test(classes_are_limited),
        cmocka_unit_test(a_test_file_follows_the_training_file),
        cmocka_unit_test(a_line_may_be_longer_than_a_read),
        cmocka_unit_test(a_pipe_is_read),
        cmocka_unit_test(a_cut_archive_is_refused),
        cmocka_unit_test(idx_files_come_in_pairs),
    };
    return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}
