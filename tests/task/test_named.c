/* Named operators that have a type. */
#include "operators/sweep.h"

enum {
    SIZE = 4,
    ROOT_TASK = 1,
    ROOT_RANK = 2
};

static const gc_task_id members[SIZE] = {3, 2, 1, 0};
static const char *const names[] = {[GC_BARRIER] = "a", "b", "c", "d", "e", "f", "g", "h", "i"};

static void declare(gc_driver *driver, void *context)
{
    (void)context;
    gc_group_spec group = {sizeof group, "backwards", members, SIZE, GC_TOPOLOGY_TREE, 2};
    check_ok(gc_driver_add_group(driver, &group));
    for (gc_kind kind = GC_BARRIER; kind <= GC_ALLTOALL; kind++) {
        gc_operator_spec spec = {sizeof spec, names[kind], kind, ROOT_TASK,
                                 .type = test_payload_type(TEST_RECORD)};
        if (kind >= GC_REDUCE && kind <= GC_REDUCE_SCATTER)
            spec.reduce = "record";
        check_ok(gc_driver_add_operator(driver, "backwards", &spec));
    }
}

static void run_every_kind(gc_task *task, gc_group *world, void *context)
{
    (void)world, (void)context;
    gc_group *group;
    check_ok(gc_task_group(task, "backwards", &group));
    check_ok(gc_task_register_op(task, test_payload_op(TEST_RECORD)));
    test_shape shape = {.size = SIZE, .fanout = 2};
    for (gc_kind kind = GC_BARRIER; kind <= GC_ALLTOALL; kind++) {
        gc_operator *named;
        test_part part;
        test_trial trial = {
            .kind = kind, .payload = TEST_RECORD, .count = 1000, .root = ROOT_RANK, .seed = kind};
        check_ok(gc_group_operator(group, names[kind], GC_ROLE_ANY, &named));
        test_part_prepare(&part, &trial, &shape, gc_group_rank(group));
        check_ok(gc_operator_run(named, part.collective.send, part.collective.recv, trial.count));
        test_part_verify(&part);

        trial.unequal = kind >= GC_REDUCE_SCATTER;
        test_part_prepare(&part, &trial, &shape, gc_group_rank(group));
        gc_collective *call = &part.collective;
        call->kind = call->type = call->root = 0;
        call->op = NULL;
        gc_request *request;
        check_ok(gc_operator_describe(named, call));
        check_ok(gc_start(group, call, &request));
        check_ok(gc_wait(request));
        test_part_verify(&part);
    }
}

static void every_kind_runs_by_name_with_a_task_as_its_root(void **state)
{
    (void)state;
    test_run_described((test_job){.size = SIZE, .body = run_every_kind, .declare = declare});
    test_run_described(
        (test_job){.size = SIZE, .body = run_every_kind, .declare = declare, .hosts = "abab"});
}

static void fetch_badly(gc_task *task, gc_group *world, void *context)
{
    (void)context;
    gc_group *group;
    gc_operator *named = NULL, *again;
    check_ok(gc_task_group(task, "backwards", &group));
    const char *reduce = names[GC_REDUCE];
    check_error(gc_group_operator(group, "absent", GC_ROLE_ANY, &named), GC_ERR_NOT_FOUND,
                "absent");
    check_error(gc_group_operator(world, reduce, GC_ROLE_ANY, &named), GC_ERR_NOT_FOUND, "world");
    check_error(gc_group_operator(group, reduce, GC_ROLE_ANY, &named), GC_ERR_NOT_FOUND,
                "reduce function \"record\", which task");
    check_ok(gc_task_register_op(task, test_payload_op(TEST_RECORD)));
    check_error(gc_task_register_op(task, test_payload_op(TEST_RECORD)), GC_ERR_INVALID, "taken");
    check_error(gc_task_register_op(task, GC_SUM), GC_ERR_INVALID, "taken");

    bool is_root = gc_task_self(task) == ROOT_TASK;
    check_error(gc_group_operator(group, reduce, is_root ? GC_ROLE_OTHER : GC_ROLE_ROOT, &named),
                GC_ERR_INVALID, "wrong role");
    check(!named && strstr(gc_last_error(), "root is task 1"));
    check_ok(gc_group_operator(group, reduce, is_root ? GC_ROLE_ROOT : GC_ROLE_OTHER, &named));
    check_ok(gc_group_operator(group, reduce, GC_ROLE_ANY, &again));
    check(again == named && gc_operator_root(named) == ROOT_RANK);
    check_error(gc_group_operator(group, names[GC_ALLREDUCE], GC_ROLE_ROOT, &again), GC_ERR_INVALID,
                "has no root");
    check_ok(gc_group_operator(group, names[GC_ALLREDUCE], GC_ROLE_ANY, &again));
    check(gc_operator_root(again) == -1);

    check_ok(gc_barrier(group)); /* None of those revoked it. */
    check_error(gc_operator_run_value(named, NULL, &(void *){NULL}), GC_ERR_INVALID, "no codec");
}

static void a_wrong_name_or_role_or_a_missing_function_says_so(void **state)
{
    (void)state;
    test_job_run(&(test_job){.size = SIZE, .body = fetch_badly, .declare = declare});
}

static void declare_from_tasks(gc_task *task, gc_group *world, void *context)
{
    (void)context;
    gc_operator_spec spec = {sizeof spec, "total", GC_REDUCE, 2, GC_INT32, NULL, "sum"};
    check_ok(gc_group_add_operator(world, &spec));
    spec.reduce = "max";
    check_error(gc_group_add_operator(world, &spec), GC_ERR_MISMATCH, "total");
    spec.reduce = "avg";
    check_error(gc_group_add_operator(world, &spec), GC_ERR_INVALID, "int32");

    gc_operator *named;
    int32_t self = gc_task_self(task), total = -1;
    check_ok(gc_group_operator(world, "total", GC_ROLE_ANY, &named));
    check_ok(gc_operator_run(named, &self, &total, 1));
    check(total == (self == 2 ? 3 : -1));
    check_ok(gc_barrier(world));

    /* The root's rank follows its task into the next epoch. */
    if (self == 0)
        return;
    check(gc_barrier(world) == GC_ERR_MEMBERSHIP);
    check_ok(gc_group_update(world, NULL));
    check(gc_operator_root(named) == 1);
    total = -1;
    check_ok(gc_operator_run(named, &self, &total, 1));
    check(total == (self == 2 ? 3 : -1));
}

static void tasks_declare_an_operator_that_outlives_epochs(void **state)
{
    (void)state;
    test_job_run(&(test_job){.size = 3, .body = declare_from_tasks, .elastic = true});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_runs_by_name_with_a_task_as_its_root),
        cmocka_unit_test(a_wrong_name_or_role_or_a_missing_function_says_so),
        cmocka_unit_test(tasks_declare_an_operator_that_outlives_epochs)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
