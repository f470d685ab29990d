/* Lost workers and servers, late workers, checkpoints and timeouts. */
#include "ml/kvstore/support.h"
#include "support/port.h"

#include <dlfcn.h>
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    COUNT = 40000
};

typedef struct trial {
    int servers;
    size_t count; /* Of the key whose rounds are counted. */
    char path[64];
} trial;

static gc_kvstore *open_trial(gc_task *task, gc_group *world, const trial *what, adder *updater)
{
    setting where = {task, world, what->servers, "dist_sync", 1000, 0, NULL};
    return open_store(&where, updater ? add : NULL, updater);
}

static void die(int signal)
{
    (void)signal;
    raise(SIGKILL);
}

/*
 * Worker w pushes 100^w, so each round's sum says who is in it. Rank 0 dies at some instant,
 * and rank 1 later leaves. The survivor must see each round once, and hear of both.
 */
static void count_rounds(gc_task *task, gc_group *world, void *context)
{
    adder updater = {.factor = 1};
    gc_kvstore *store = open_trial(task, world, context, &updater);
    if (!store)
        return;
    int worker = gc_kvstore_rank(store), dead;
    size_t count = ((const trial *)context)->count;
    gc_tensor *value = filled(count, powf(100, worker)), *out = filled(count, 0),
              *last = filled(count, 0);
    check_ok(gc_kvstore_init(store, ITEM(.value = out)));
    for (int round = 1; round <= (worker == 0 ? 20 : worker == 1 ? 30 : 40); round++) {
        if (worker == 0 && round == 10) {
            signal(SIGALRM, die);
            setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 1 + getpid() % 900},
                      NULL);
        }
        check_ok(gc_kvstore_push_pull(store, ITEM(.value = value, .out = out)));
        check_ok(gc_kvstore_wait(store));
        const float *now = data(out), *before = data(last);
        for (size_t i = 0; worker && i < count; i += 997) {
            float rest = now[i] - before[i] - 10000 - (round <= 30 ? 100 : 0);
            check(round < 10 ? rest == 1 : rest == 0 || (rest == 1 && round <= 20));
        }
        check_ok(gc_tensor_copy(NULL, out, last));
    }
    if (worker == 0)
        die(0);
    check(gc_kvstore_rank(store) == 0 && gc_kvstore_size(store) == 3 - worker);
    check(gc_kvstore_dead_nodes(store, GC_KV_WORKER, &dead) == GC_OK && dead == 1);
    check(gc_kvstore_dead_nodes(store, 11, &dead) == GC_OK && dead == 0);
    gc_kvstore_set_barrier_before_exit(store, worker == 2);
    close_store(store);
}

static void no_push_counts_twice(void **state)
{
    (void)state;
    for (int run = 0; run < 8; run++) {
        /* The last ones' replies are long enough to be read in place. */
        trial what = {.servers = run % 2 * 2, .count = run < 6 ? COUNT : 7 * COUNT};
        test_job_run(&(test_job){.size = 3 + what.servers,
                                 .body = count_rounds,
                                 .context = &what,
                                 .transport = run < 2 && !on_gpu ? "fabric" : NULL,
                                 .elastic = true,
                                 .deaths = 1});
    }
}

static gc_task *_Atomic in_last_round;

static void await_state(gc_task *task, gc_task_id peer, gc_task_state wanted)
{
    for (gc_task_state state = GC_TASK_RUNNING; state != wanted; usleep(1000))
        check_ok(gc_task_peer_state(task, peer, &state));
}

/* A round without servers ends with this. Task 0 passes, 1 dies in it, and 2 then fails in it. */
gc_status gc_barrier(gc_group *group)
{
    gc_task *task = atomic_exchange(&in_last_round, NULL);
    gc_status status = ((__typeof__(gc_barrier) *)dlsym(RTLD_NEXT, "gc_barrier"))(group);
    if (gc_task_self(task) == 1) {
        await_state(task, 0, GC_TASK_LEFT);
        die(0);
    }
    if (gc_task_self(task) != 2)
        return status;
    await_state(task, 1, GC_TASK_DEAD);
    return gc_set_error(GC_ERR_MEMBERSHIP, "task 1 died");
}

static void finish_apart(gc_task *task, gc_group *world, void *context)
{
    gc_kvstore *store = open_trial(task, world, context, NULL);
    gc_tensor *value = filled(1, powf(100, gc_task_self(task)));
    check_ok(gc_kvstore_init(store, ITEM(.value = value)));
    check_ok(gc_kvstore_wait(store));
    in_last_round = task;
    check_ok(gc_kvstore_push(store, ITEM(.value = value)));
    check(*data(pulled(store, 0, 1)) == 10101);
    check(gc_kvstore_size(store) == (gc_task_self(task) ? 1 : 3));
    gc_kvstore_set_barrier_before_exit(store, false);
    close_store(store);
}

static void a_round_stands_though_all_who_finished_it_have_gone(void **state)
{
    (void)state;
    test_job_run(&(test_job){
        .size = 3, .body = finish_apart, .context = &(trial){0}, .elastic = true, .deaths = 1});
}

static void set_adam(gc_kvstore *store, gc_tensor *weights)
{
    gc_optimiser_spec adam = {
        .struct_size = sizeof adam, .kind = GC_OPTIMISER_ADAM, .learning_rate = 0.1};
    check_ok(gc_kvstore_set_optimiser(store, &adam));
    check_ok(gc_kvstore_broadcast(store, ITEM(.name = "w", .value = weights, .out = weights)));
    check_ok(gc_kvstore_wait(store));
}

/* One step towards w = 1. The whole gradient is rank 0's, so any number of workers gives the same.
 */
static void descend(gc_kvstore *store, gc_tensor *weights)
{
    static float gradient[COUNT];
    const float *w = data(weights);
    for (size_t i = 0; i < COUNT; i++)
        gradient[i] = gc_kvstore_rank(store) ? 0 : (w[i] - 1) * (float)(i % 7 + 1);
    check_ok(gc_tensor_write(NULL, gradient, sizeof gradient, weights));
    check_ok(gc_kvstore_push_pull(store, ITEM(.name = "w", .value = weights, .out = weights)));
    gc_kvstore_set_step(store, gc_kvstore_step(store) + 1);
}

static void expect_as_undisturbed(const gc_tensor *weights, uint64_t steps)
{
    gc_kvstore *store = open_store(&(setting){.type = "local"}, NULL, NULL);
    gc_tensor *expected = filled(COUNT, 0);
    set_adam(store, expected);
    while (gc_kvstore_step(store) < steps) {
        descend(store, expected);
        check_ok(gc_kvstore_wait(store));
    }
    check(equal(weights, expected));
    check_ok(gc_kvstore_free(store));
}

static gc_status crash(int head, const void *body, size_t bytes, void *context)
{
    (void)body, (void)bytes;
    if (gc_task_self(context) == head)
        die(0);
    return GC_OK;
}

static void lose_a_server(gc_task *task, gc_group *world, void *context)
{
    setting where = {task, world, 2, "dist_sync", 1000, 0, crash};
    gc_kvstore *store = open_store(&where, NULL, task);
    if (!store)
        return;
    gc_tensor *weights = filled(COUNT, 0);
    set_adam(store, weights);
    for (int step = 0; step < 3; step++) {
        descend(store, weights);
        check_ok(gc_kvstore_wait(store));
    }
    /* The loss would also end a slower worker's wait above. */
    if (gc_kvstore_rank(store) == 1) {
        check_ok(gc_send(world, 2, 0, NULL, 0));
    } else {
        check_ok(gc_receive(world, 3, 0, NULL, 0, NULL));
        check(gc_kvstore_save(store, "/nonexistent/store") == GC_ERR_IO);
        check_ok(gc_kvstore_save(store, ((trial *)context)->path));
        check_error(gc_kvstore_send_command(store, 1, NULL, 0), GC_ERR_MEMBERSHIP, "server 1");
    }
    gc_status status = gc_kvstore_push(store, ITEM(.name = "w", .value = weights));
    check_error(status ? status : gc_kvstore_wait(store), GC_ERR_MEMBERSHIP, "server 1");
    int dead;
    check(gc_kvstore_dead_nodes(store, GC_KV_SERVER, &dead) == GC_OK && dead == 1);
    check(gc_kvstore_free(store) == GC_ERR_MEMBERSHIP);
    close_store(NULL);
}

static void resume(gc_task *task, gc_group *world, void *context)
{
    const trial *what = context;
    gc_kvstore *store = open_trial(task, world, what, NULL);
    if (!store)
        return;
    gc_tensor *weights = filled(COUNT, 0);
    set_adam(store, weights);
    bool first = gc_kvstore_rank(store) == 0;
    check(gc_kvstore_load(store, first ? what->path : "/nonexistent") ==
          (first ? GC_ERR_MISMATCH : GC_ERR_IO));
    check_ok(gc_kvstore_pull(store, ITEM(.name = "w", .out = weights)));
    check(gc_kvstore_wait(store) == GC_OK && equal(weights, filled(COUNT, 0)));

    check_ok(gc_kvstore_load(store, what->path));
    check(gc_kvstore_step(store) == 3);
    check_ok(gc_kvstore_pull(store, ITEM(.name = "w", .out = weights)));
    while (gc_kvstore_wait(store) == GC_OK && gc_kvstore_step(store) < 6)
        descend(store, weights);
    expect_as_undisturbed(weights, 6);
    close_store(store);
}

static atomic_int payloads_until_death;

gc_status gc_start(gc_group *group, const gc_collective *collective, gc_request **request)
{
    if (collective->kind == GC_SEND && collective->count > COUNT && --payloads_until_death == 0)
        die(0);
    return ((__typeof__(gc_start) *)dlsym(RTLD_NEXT, "gc_start"))(group, collective, request);
}

/* Rank 0 dies having sent one of the two servers its shard. */
static void resume_through_a_loss(gc_task *task, gc_group *world, void *context)
{
    gc_kvstore *store = open_trial(task, world, context, NULL);
    if (!store)
        return;
    gc_tensor *weights = filled(COUNT, 0);
    set_adam(store, weights);
    payloads_until_death = gc_kvstore_rank(store) == 0 ? 2 : 0;
    check_ok(gc_kvstore_load(store, ((const trial *)context)->path));
    check_ok(gc_kvstore_pull(store, ITEM(.name = "w", .out = weights)));
    check_ok(gc_kvstore_wait(store));
    expect_as_undisturbed(weights, 3);
    close_store(store);
}

static void resumes_with_any_number_of_servers(void **state)
{
    (void)state;
    trial what = {.path = "/tmp/gc-kvstore-XXXXXX"};
    check(close(mkstemp(what.path)) == 0);
    test_job_run(&(test_job){
        .size = 4, .body = lose_a_server, .context = &what, .elastic = true, .deaths = 1});
    for (; what.servers <= 3; what.servers += 3)
        test_job_run(&(test_job){.size = 2 + what.servers, .body = resume, .context = &what});
    what.servers = 2;
    test_job_run(&(test_job){
        .size = 5, .body = resume_through_a_loss, .context = &what, .elastic = true, .deaths = 1});
    check(unlink(what.path) == 0);
}

enum {
    MANY_KEYS = 4500
};

/* More keys than two batches hold, and among them one that is a batch by itself. */
static void save_or_load_many(gc_task *task, gc_group *world, void *context)
{
    static gc_kv_item items[MANY_KEYS];
    const trial *what = context;
    gc_kvstore *store = open_trial(task, world, what, NULL);
    if (!store)
        return;
    bool saves = what->servers == 2;
    size_t large = 1 << 20, total = MANY_KEYS + large;
    gc_tensor *expected = filled(total, 0), *got = filled(total, -1);
    for (size_t i = 0; i < total; i++)
        ((float *)gc_tensor_data(expected))[i] = (float)i;
    for (size_t key = 0, at = 0, count; key < MANY_KEYS; key++, at += count) {
        count = key == 2100 ? large + 1 : 1;
        gc_tensor *value, *out;
        check_ok(gc_tensor_view(saves ? expected : got, at, 1, &count, &value));
        check_ok(gc_tensor_view(got, at, 1, &count, &out));
        items[key] = GC_KV_ITEM(.key = (int64_t)key, .value = value, .out = out);
    }
    check_ok(gc_kvstore_init(store, items, MANY_KEYS));
    check_ok((saves ? gc_kvstore_save : gc_kvstore_load)(store, what->path));
    check_ok(gc_kvstore_pull(store, items, MANY_KEYS));
    check(gc_kvstore_wait(store) == GC_OK && equal(got, expected));
    for (int key = 0; key < MANY_KEYS; key++) {
        gc_tensor_free((gc_tensor *)items[key].value);
        gc_tensor_free(items[key].out);
    }
    close_store(store);
}

static void checkpoints_go_in_batches(void **state)
{
    (void)state;
    trial what = {.path = "/tmp/gc-kvstore-XXXXXX"};
    check(close(mkstemp(what.path)) == 0);
    for (what.servers = 2; what.servers >= 0; what.servers--)
        test_job_run(
            &(test_job){.size = 1 + what.servers, .body = save_or_load_many, .context = &what});
    check(unlink(what.path) == 0);
}

/* The workers wait for different keys, which the store must not do for ever. */
static void cross_keys(gc_task *task, gc_group *world, void *context)
{
    setting where = {task, world, *(int *)context, "dist_sync", 0, 2, NULL};
    gc_kvstore *store = open_store(&where, NULL, NULL);
    if (!store)
        return;
    int rank = gc_kvstore_rank(store);
    check_ok(gc_kvstore_init(store, ITEM(.key = rank, .value = filled(1, 0))));
    /* Once one has given up, the other's round is complete. */
    gc_status status = gc_kvstore_wait(store);
    /* If a worker is paused throughout, the error is a collective's, and names ranks. */
    bool named = strstr(gc_last_error(), "key ") || strstr(gc_last_error(), " of group ");
    check(status == GC_OK || (status == GC_ERR_TIMEOUT && named));
    check(status == GC_ERR_TIMEOUT || gc_kvstore_size(store) == 1);
    check(gc_kvstore_free(store) == status);
    close_store(NULL);
}

/* One worker calls nothing. The other waits as long as its store says, not its task's minute. */
static void stay_away(gc_task *task, gc_group *world, void *context)
{
    setting where = {task, world, 0, "dist_sync", 0, 0.2, NULL};
    gc_kvstore *store = open_store(&where, NULL, NULL);
    if (gc_task_self(task) == *(int *)context) {
        check_error(gc_kvstore_barrier(store), GC_ERR_TIMEOUT, "0.2 s");
        check(gc_kvstore_free(store) == GC_ERR_TIMEOUT);
        store = NULL;
    }
    check_ok(gc_barrier(world));
    gc_kvstore_set_barrier_before_exit(store, false);
    close_store(store);
}

static void keeps_to_its_own_timeout(void **state)
{
    (void)state;
    for (int caller = 0; caller < 2; caller++)
        test_job_run(&(test_job){.size = 2, .body = stay_away, .context = &caller});
}

/* The worker has pushed its process id, which a float holds exactly. */
static gc_status freeze_worker(const gc_kv_update *update, void *context)
{
    (void)context;
    check(kill((pid_t)*data(update->sum), SIGSTOP) == 0);
    return GC_OK;
}

/* The server's reply outlasts its timeout in a full pipe, and it serves on till the worker dies. */
static void ignore_a_reply(gc_task *task, gc_group *world, void *context)
{
    (void)context;
    setting where = {task, world, 1, "dist_async", 0, gc_task_self(task) ? 60 : 0.1, NULL};
    gc_kvstore *store = open_store(&where, freeze_worker, NULL);
    if (!store)
        return;
    timer_t timer;
    struct sigevent death = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    check(timer_create(CLOCK_MONOTONIC, &death, &timer) == 0);
    check(timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 600000000}, NULL) == 0);
    gc_tensor *pid = filled(500000, (float)getpid());
    check_ok(gc_kvstore_init(store, ITEM(.value = pid)));
    check_ok(gc_kvstore_push_pull(store, ITEM(.value = pid, .out = pid)));
    for (;;)
        pause();
}

static void a_frozen_worker_does_not_end_the_server(void **state)
{
    (void)state;
    test_job_run(&(test_job){.size = 2, .body = ignore_a_reply, .elastic = true, .deaths = 1});
}

static gc_status dawdle(const gc_kv_update *update, void *context)
{
    (void)update, (void)context;
    usleep(20000);
    return GC_OK;
}

/* One worker leaves while another keeps the server from ever running out of requests. */
static void swamp_the_server(gc_task *task, gc_group *world, void *context)
{
    (void)context;
    gc_kvstore *store =
        open_store(&(setting){task, world, 1, "dist_async", 0, 0, NULL}, dawdle, NULL);
    if (!store)
        return;
    gc_kv_item items[4];
    for (int key = 0; key < 4; key++)
        items[key] = GC_KV_ITEM(.key = key, .value = filled(COUNT, 1));
    check_ok(gc_kvstore_init(store, items, 4));
    check_ok(gc_kvstore_push(store, items, 4));
    time_t start = time(NULL);
    for (int key = 0; gc_task_self(task) == 1 && gc_kvstore_size(store) == 2; key = (key + 1) % 4) {
        check(time(NULL) - start < 30);
        check_ok(gc_kvstore_wait_for(store, &items[key], 1));
        check_ok(gc_kvstore_push(store, &items[key], 1));
    }
    close_store(store);
}

static void a_busy_server_hears_who_left(void **state)
{
    (void)state;
    test_job_run(&(test_job){.size = 3, .body = swamp_the_server});
}

static void times_out(void **state)
{
    (void)state;
    for (int servers = 0; servers < 2; servers++)
        test_job_run(&(test_job){.size = 2 + servers, .body = cross_keys, .context = &servers});
}

/* Writes a byte to `trained` after three steps, and stops three steps after a third worker joins.
 */
static void work_elastically(gc_kvstore *store, int trained)
{
    gc_tensor *weights = filled(COUNT, gc_kvstore_joined_late(store) ? 55 : 0);
    set_adam(store, weights);
    bool async = strcmp(gc_kvstore_type(store), "dist_async") == 0;
    if (gc_kvstore_joined_late(store))
        check(gc_kvstore_rank(store) == 2 && gc_kvstore_step(store) >= 3 && *data(weights) < 2);
    for (int together = 0; together < 3;) {
        together += together || gc_kvstore_size(store) == 3;
        if (together || gc_kvstore_step(store) < 3)
            descend(store, weights);
        check_ok(gc_kvstore_wait(store));
        check_ok(gc_kvstore_barrier(store));
        if (trained >= 0 && gc_kvstore_rank(store) == 0 && gc_kvstore_step(store) == 3) {
            check(write(trained, "", 1) == 1);
            trained = -1;
        }
        usleep(5000);
    }
    if (!async)
        expect_as_undisturbed(weights, 6);
}

static pid_t start_node(const char *role, const char *type, int trained)
{
    fflush(NULL);
    pid_t pid = fork();
    check(pid >= 0);
    if (pid)
        return pid;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    setenv("DMLC_ROLE", role, 1);
    gc_kvstore *store;
    check_ok(gc_kvstore_create(enter_device(type), NULL, &store));
    if (gc_kvstore_role(store) == GC_KV_WORKER)
        work_elastically(store, trained);
    else
        check_ok(gc_kvstore_run_server(store, NULL, NULL));
    close_store(store);
    exit(0);
}

static void admits_a_late_worker_under_dmlc_variables(void **state)
{
    (void)state;
    setenv("DMLC_PS_ROOT_URI", "127.0.0.1", 1);
    setenv("DMLC_NUM_WORKER", "2", 1);
    setenv("MXNET_KVSTORE_BIGARRAY_BOUND", "1000", 1);
    setenv("GC_TOKEN", "a secret for this test", 1);
    setenv("GC_TIMEOUT", "30", 1);
    for (int run = 0; run < 4; run++) {
        bool loses_scheduler = run == 3;
        setenv("GC_FAILOVER", loses_scheduler ? "1" : "", 1);
        const char *type = run == 2 ? "dist_async" : "dist_sync";
        int trained[2], count = 0, status;
        pid_t nodes[6];
        int reservation = test_reserve_port("DMLC_PS_ROOT_PORT", "");
        setenv("DMLC_NUM_SERVER", run ? "2" : "0", 1);
        check(pipe(trained) == 0);
        nodes[count++] = start_node("scheduler", type, -1);
        for (int i = 0; i < (run ? 4 : 2); i++)
            nodes[count++] = start_node(i < 2 ? "worker" : "server", type, trained[1]);
        check(close(trained[1]) == 0 && read(trained[0], &status, 1) == 1 &&
              close(trained[0]) == 0);
        if (loses_scheduler)
            check(kill(nodes[0], SIGKILL) == 0 && waitpid(nodes[0], &status, 0) > 0);
        nodes[count++] = start_node("worker", type, -1);
        while (count > loses_scheduler)
            check(waitpid(nodes[--count], &status, 0) > 0 && status == 0);
        check(close(reservation) == 0);
    }
    unsetenv("GC_FAILOVER");
}

/* Task 1 has been counted among the founders by the time that it cannot start a thread. */
static void found_without_threads(gc_task *task, gc_group *world, void *context)
{
    if (gc_task_self(task) == 1) {
        pthread_attr_t huge;
        check(pthread_attr_init(&huge) == 0 && pthread_attr_setstacksize(&huge, 1ul << 60) == 0);
        check(pthread_setattr_default_np(&huge) == 0 && pthread_attr_destroy(&huge) == 0);
        gc_kvstore_options options = {.struct_size = sizeof options, .task = task, .group = world};
        check_error(gc_kvstore_create("dist_sync", &options, &(gc_kvstore *){NULL}), GC_ERR_SYSTEM,
                    "cannot start the thread");
    } else {
        gc_kvstore *store = open_trial(task, world, context, NULL);
        check_ok(gc_kvstore_barrier(store));
        check(gc_kvstore_size(store) == 1);
        close_store(store);
    }
    check_ok(gc_group_update(world, NULL));
}

static void nobody_waits_for_a_founder_that_failed(void **state)
{
    (void)state;
    test_job_run(&(test_job){.size = 2, .body = found_without_threads, .context = &(trial){0}});
}

int main(int argc, char **argv)
{
    const struct CMUnitTest on_any_device[] = {
        cmocka_unit_test(no_push_counts_twice),
        cmocka_unit_test(a_round_stands_though_all_who_finished_it_have_gone),
        cmocka_unit_test(resumes_with_any_number_of_servers),
        cmocka_unit_test(admits_a_late_worker_under_dmlc_variables)};
    const struct CMUnitTest on_the_host[] = {
        cmocka_unit_test(checkpoints_go_in_batches),
        cmocka_unit_test(times_out),
        cmocka_unit_test(a_busy_server_hears_who_left),
        cmocka_unit_test(keeps_to_its_own_timeout),
        cmocka_unit_test(nobody_waits_for_a_founder_that_failed),
        cmocka_unit_test(a_frozen_worker_does_not_end_the_server)};
    choose_device(argc, argv);
    int failures = on_gpu ? 0 : cmocka_run_group_tests(on_the_host, NULL, NULL);
    return failures + cmocka_run_group_tests(on_any_device, NULL, NULL);
}
