#include "training.h"

#include <err.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    MOST_TENSORS = 64
};

/* This rank's share of a file, and the order in which it is read. */
typedef struct images {
    gc_dataset *dataset;
    gc_dataset_info info;
    size_t *order, next;
} images;

typedef struct batch {
    size_t rows, *chosen;
    float *pixels;
    int64_t *classes;
    gc_tensor *images, *labels, *logits, *loss;
} batch;

static gc_group *world;
static gc_tensor *tensors[MOST_TENSORS];
static parameter parameters[MOST_TENSORS / 2];
static size_t tensor_count, parameter_count;

void require(gc_status status)
{
    if (status != GC_OK)
        errx(1, "%s", gc_last_error());
}

static void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count + 1, size);
    if (!memory)
        errx(1, "out of memory");
    return memory;
}

static gc_tensor *new_typed_tensor(gc_type type, int ndim, const size_t *shape)
{
    if (tensor_count == MOST_TENSORS)
        errx(1, "the model has more than %d tensors", MOST_TENSORS);
    require(gc_tensor_create(NULL, type, ndim, shape, &tensors[tensor_count]));
    return tensors[tensor_count++];
}

gc_tensor *new_tensor(int ndim, const size_t *shape)
{
    return new_typed_tensor(GC_FLOAT32, ndim, shape);
}

parameter *new_parameter(const char *name, size_t inputs, int ndim, const size_t *shape)
{
    gc_tensor *value = new_tensor(ndim, shape), *gradient = new_tensor(ndim, shape);
    parameter *made = &parameters[parameter_count++];
    *made = (parameter){.value = value, .gradient = gradient};
    snprintf(made->name, sizeof made->name, "%s", name);
    double bound = 1 / sqrt((double)inputs);
    require(gc_tensor_uniform(NULL, -bound, bound, value));
    gc_optimiser_spec adam = {.struct_size = sizeof adam, .kind = GC_OPTIMISER_ADAM};
    require(gc_optimiser_create(NULL, &adam, value, &made->optimiser));
    return made;
}

void share_gradient(parameter *finished)
{
    gc_collective sum = {.struct_size = sizeof sum,
                         .kind = finished->residual ? GC_QUANTISED_ALLREDUCE : GC_ALLREDUCE,
                         .send = gc_tensor_data(finished->gradient),
                         .recv = gc_tensor_data(finished->gradient),
                         .count = gc_tensor_count(finished->gradient),
                         .type = GC_FLOAT32,
                         .op = GC_SUM,
                         .residual = finished->residual};
    /* On a GPU, the sum is queued behind the work that makes the gradient. */
    gc_device device = gc_tensor_device(finished->gradient);
    sum.memory = device == GC_DEVICE_CPU ? GC_MEMORY_HOST : GC_MEMORY_CUDA;
    require(gc_context_stream(NULL, device, &sum.stream));
    if (gc_group_size(world) > 1)
        require(gc_start(world, &sum, &finished->reduction));
}

/* The last layers' sums were started first, so they are applied while the others still travel. */
static void apply_gradients(double rate)
{
    for (size_t i = parameter_count; i-- > 0;) {
        parameter *p = &parameters[i];
        if (p->reduction)
            require(gc_wait(p->reduction));
        require(gc_optimiser_set_learning_rate(p->optimiser, rate));
        require(gc_optimiser_step(NULL, p->optimiser, p->gradient, p->value));
    }
}

static images load_images(const char *folder, const char *set)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s-images-idx3-ubyte.gz", folder, set);
    gc_dataset_options wanted = {.struct_size = sizeof wanted, .path = path, .classes = true};
    images loaded = {.info.struct_size = sizeof loaded.info};
    const gc_dataset_info *info = &loaded.info;
    require(gc_dataset_load(world, &wanted, &loaded.dataset));
    require(gc_dataset_describe(loaded.dataset, &loaded.info));
    if (!info->labelled || info->features != PIXELS || !info->rows)
        errx(1, "%s must hold labelled %d by %d images, at least one for each rank", path, SIDE,
             SIDE);
    loaded.order = allocate(info->rows, sizeof *loaded.order);
    for (size_t i = 0; i < info->rows; i++)
        loaded.order[i] = i;
    return loaded;
}

/* Takes the next rows, starting again at the end. Shuffling draws each from those left. */
static void fill_batch(images *from, bool shuffle, batch *into)
{
    for (size_t i = 0; i < into->rows; i++) {
        uint32_t word = 0;
        if (shuffle)
            require(gc_context_random(NULL, &word, 1));
        size_t drawn = from->next + word % (from->info.rows - from->next), row = from->order[drawn];
        from->order[drawn] = from->order[from->next];
        from->order[from->next] = into->chosen[i] = row;
        from->next = (from->next + 1) % from->info.rows;
        into->classes[i] = (int64_t)from->info.labels[row];
    }
    require(gc_dataset_copy_rows(from->dataset, into->chosen, into->rows, into->pixels));
    require(gc_tensor_write(NULL, into->pixels, into->rows * PIXELS * sizeof(float), into->images));
    require(gc_tensor_write(NULL, into->classes, into->rows * sizeof(int64_t), into->labels));
}

static double test_accuracy(const model *network, images *test, batch *b)
{
    double right = 0;
    test->next = 0;
    for (size_t first = 0; first < test->info.rows; first += b->rows) {
        fill_batch(test, false, b);
        network->forward(b->images, false, b->logits);
        require(gc_tensor_reduce(NULL, GC_REDUCTION_ARGMAX, b->logits, 1, b->labels));
        require(gc_tensor_read(NULL, b->labels, b->classes, b->rows * sizeof(int64_t)));
        for (size_t i = 0; i < b->rows && first + i < test->info.rows; i++)
            right += (double)b->classes[i] == test->info.labels[first + i];
    }
    require(gc_allreduce(world, &right, &right, 1, GC_FLOAT64, GC_SUM));
    return right / (double)test->info.total_rows;
}

/* Returns this rank's part of the mean loss; `share` is its fraction of the whole batch. */
static double take_step(const model *network, batch *b, double share, double rate)
{
    network->forward(b->images, true, b->logits);
    require(gc_softmax_cross_entropy(NULL, b->logits, b->labels, b->loss, b->logits));
    require(gc_tensor_axpby(NULL, share, b->logits, 0, b->logits));
    network->backward(b->images, b->logits);
    apply_gradients(rate);
    float loss;
    require(gc_tensor_read(NULL, b->loss, &loss, sizeof loss));
    return share * loss;
}

static void run_epochs(const options *chosen, const model *network, batch *b)
{
    images training = load_images(chosen->data, "train"), test = load_images(chosen->data, "t10k");
    size_t per_epoch = (training.info.total_rows + chosen->batch - 1) / chosen->batch;
    size_t steps = (size_t)ceil(chosen->epochs * (double)per_epoch);
    for (size_t step = 0; step < steps;) {
        double loss = 0, taken = 0;
        do {
            fill_batch(&training, true, b);
            double rate = chosen->rate * (1 + cos(M_PI * (double)step / (double)steps)) / 2;
            loss += take_step(network, b, (double)b->rows / (double)chosen->batch, rate);
            taken++;
        } while (++step < steps && step % per_epoch);
        require(gc_allreduce(world, &loss, &loss, 1, GC_FLOAT64, GC_SUM));
        double accuracy = test_accuracy(network, &test, b);
        if (gc_context_is_root(NULL))
            printf("epoch %.2f  loss %.4f  test accuracy %.4f\n", (double)step / (double)per_epoch,
                   loss / taken, accuracy);
    }
    gc_dataset_free(training.dataset);
    gc_dataset_free(test.dataset);
    free(training.order);
    free(test.order);
}

/* The weights are never exchanged. They stay equal because every rank gets the same sums. */
static void check_replicas(gc_tensor *scalar)
{
    for (size_t i = 0; i < parameter_count; i++) {
        float own, highest;
        require(gc_tensor_reduce(NULL, GC_REDUCTION_SUM, parameters[i].value, GC_ALL_AXES, scalar));
        require(gc_tensor_read(NULL, scalar, &own, sizeof own));
        require(gc_allreduce(world, &own, &highest, 1, GC_FLOAT32, GC_MAX));
        if (own != highest)
            errx(1, "%s is not finite, or differs between ranks", parameters[i].name);
    }
}

static void save_weights(const char *path)
{
    gc_checkpoint *checkpoint;
    require(gc_checkpoint_create(&checkpoint));
    for (size_t i = 0; i < parameter_count; i++)
        require(gc_checkpoint_put(checkpoint, parameters[i].name, parameters[i].value));
    require(gc_checkpoint_save(NULL, checkpoint, path));
    gc_checkpoint_free(checkpoint);
}

static batch new_batch(size_t rows)
{
    return (batch){.rows = rows,
                   .chosen = allocate(rows, sizeof(size_t)),
                   .pixels = allocate(rows * PIXELS, sizeof(float)),
                   .classes = allocate(rows, sizeof(int64_t)),
                   .images = new_tensor(GC_SHAPE(rows, PIXELS)),
                   .labels = new_typed_tensor(GC_INT64, GC_SHAPE(rows)),
                   .logits = new_tensor(GC_SHAPE(rows, CLASSES)),
                   .loss = new_tensor(0, NULL)};
}

int train(int argc, char **argv, const model *network)
{
    options chosen = {.data = "/usr/share/datasets/fashion-mnist",
                      .epochs = network->epochs,
                      .rate = network->rate,
                      .batch = 128};
    parse_options(argc, argv, network->summary, &chosen);
    setvbuf(stdout, NULL, _IOLBF, 0);
    gc_task *task;
    require(gc_task_join(NULL, &task));
    require(gc_task_group(task, "world", &world));
    require(gc_context_set_group(NULL, world));
    size_t rank = gc_group_rank(world), size = gc_group_size(world);
    if (chosen.batch < size)
        errx(1, "a batch of %zu cannot be shared among %zu ranks", chosen.batch, size);
    if (chosen.gpu) {
        int gpus;
        require(gc_device_count(&gpus));
        require(gc_context_set_device(NULL, (int)rank % gpus));
        require(gc_context_set_mode(NULL, GC_MODE_GPU));
    }

    /* One seed gives every rank the same weights; after that, each draws from its own. */
    uint64_t own_seed = chosen.seed + 1 + rank;
    batch b = new_batch((chosen.batch + rank) / size);
    gc_context_set_seed(NULL, chosen.seed);
    network->create(b.rows, own_seed);
    gc_context_set_seed(NULL, own_seed);
    for (size_t i = 0; chosen.quantise && i < parameter_count; i++)
        parameters[i].residual = allocate(gc_tensor_count(parameters[i].value), sizeof(float));

    run_epochs(&chosen, network, &b);
    check_replicas(b.loss);
    if (chosen.save && gc_context_is_root(NULL))
        save_weights(chosen.save);

    network->destroy();
    for (size_t i = 0; i < parameter_count; i++) {
        gc_optimiser_free(parameters[i].optimiser);
        free(parameters[i].residual);
    }
    for (size_t i = 0; i < tensor_count; i++)
        gc_tensor_free(tensors[i]);
    free(b.chosen);
    free(b.pixels);
    free(b.classes);
    require(gc_task_leave(task));
    return 0;
}
