/*
 * Gives a CPU build of PyTorch the device "cuda", on the stand-in for the CUDA runtime. PyTorch's
 * own dispatcher, autograd, futures and DDP then treat its tensors and streams as a GPU's.
 *
 * A kernel is the CPU's, run later by the stream's thread. As on a GPU it does not keep its memory
 * alive, a freed block goes at once to the next tensor of its stream, and streams come from pools.
 * An operator that sizes its own result waits for its stream. There are no sparse tensors.
 */
#include <ATen/EmptyTensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/detail/CUDAHooksInterface.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/DeviceGuard.h>
#include <torch/csrc/distributed/c10d/reducer_timer.hpp>
#include <torch/library.h>

#include <semaphore.h>
#include <unistd.h>

/* Declared here, so that it compiles where only the stand-in is, without the toolkit. */
extern "C" {
int cudaGetDevice(int *device);
int cudaSetDevice(int device);
int cudaMalloc(void **memory, size_t size);
int cudaStreamCreateWithFlags(void **stream, unsigned flags);
int cudaStreamQuery(void *stream);
int cudaStreamSynchronize(void *stream);
int cudaStreamWaitEvent(void *stream, void *event, unsigned flags);
int cudaLaunchHostFunc(void *stream, void (*run)(void *), void *work);
int cudaEventCreateWithFlags(void **event, unsigned flags);
int cudaEventDestroy(void *event);
int cudaEventRecord(void *event, void *stream);
int cudaEventQuery(void *event);
void *stand_in_resolve(const void *memory, size_t bytes);
void stand_in_synchronize(void);
}

namespace
{

using at::Tensor;
using c10::Device;
using c10::DeviceIndex;
using c10::IValue;
using c10::Stream;

constexpr int MOST_GPUS = 8, POOL_SIZE = 32;
const c10::DispatchKeySet ON_CPU(c10::DispatchKey::CPU), ON_GPU(c10::DispatchKey::CUDA);

std::mutex lock;
thread_local void *current_streams[MOST_GPUS];
std::atomic<unsigned> copy_microseconds;

Device current_device()
{
    int index;
    cudaGetDevice(&index);
    return Device(c10::kCUDA, index);
}

Device resolved(Device device)
{
    return device.has_index() ? device : current_device();
}

/* A stream's id is the runtime's handle. */
void *handle(const Stream &stream)
{
    return reinterpret_cast<void *>(stream.id());
}

Stream stream_of(Device device, void *handle)
{
    return Stream(Stream::UNSAFE, resolved(device), reinterpret_cast<c10::StreamId>(handle));
}

void *&current_stream(Device device)
{
    return current_streams[resolved(device).index()];
}

void synchronize(Device device, void *stream)
{
    c10::DeviceGuard on(device); /* The null stream is that of the thread's GPU. */
    cudaStreamSynchronize(stream);
}

struct Block {
    void *memory;
    size_t size;
    Device device;
    void *stream;
    std::vector<void *> other_streams, events;

    bool is_idle()
    {
        while (!events.empty() && !cudaEventQuery(events.back())) {
            cudaEventDestroy(events.back());
            events.pop_back();
        }
        return events.empty();
    }
};

struct Allocator : c10::Allocator {
    std::vector<Block *> freed;

    static void release(void *context);

    c10::DataPtr allocate(size_t size) override
    {
        Device device = current_device();
        if (!size)
            return {nullptr, device};
        void *stream = current_stream(device);
        std::lock_guard guard(lock);
        for (size_t i = freed.size(); i--;) {
            Block *block = freed[i];
            if (block->size == size && block->device == device && block->stream == stream &&
                block->is_idle()) {
                freed.erase(freed.begin() + i);
                return {block->memory, block, release, device};
            }
        }
        auto *block = new Block{nullptr, size, device, stream, {}, {}};
        TORCH_CHECK(!cudaMalloc(&block->memory, size), "out of memory");
        return {block->memory, block, release, device};
    }

    void copy_data(void *, const void *, size_t) const override
    {
        TORCH_CHECK(false, "the stand-in has no lazy clones");
    }
} &allocator = *new Allocator; /* Tensors may outlive this file's statics. */

void Allocator::release(void *context)
{
    auto *block = static_cast<Block *>(context);
    c10::DeviceGuard on(block->device);
    std::lock_guard guard(lock);
    for (void *stream : std::exchange(block->other_streams, {})) {
        cudaEventCreateWithFlags(&block->events.emplace_back(), 0);
        cudaEventRecord(block->events.back(), stream);
    }
    allocator.freed.push_back(block);
}

void record_use(const c10::DataPtr &memory, const Stream &stream)
{
    std::lock_guard guard(lock);
    auto *block = static_cast<Block *>(memory.get_context());
    if (block && block->stream != handle(stream))
        block->other_streams.push_back(handle(stream));
}

struct Runtime : c10::impl::DeviceGuardImplInterface {
    c10::DeviceType type() const override
    {
        return c10::kCUDA;
    }
    DeviceIndex deviceCount() const noexcept override
    {
        return MOST_GPUS;
    }
    Device getDevice() const override
    {
        return current_device();
    }
    void setDevice(Device device) const override
    {
        TORCH_CHECK(!cudaSetDevice(resolved(device).index()), "there is no ", device);
    }
    void uncheckedSetDevice(Device device) const noexcept override
    {
        cudaSetDevice(device.index());
    }
    Device exchangeDevice(Device device) const override
    {
        Device before = current_device();
        setDevice(device);
        return before;
    }
    Stream getStream(Device device) const override
    {
        return stream_of(device, current_stream(device));
    }
    Stream getDefaultStream(Device device) const override
    {
        return stream_of(device, nullptr);
    }
    Stream exchangeStream(Stream stream) const override
    {
        void *before = std::exchange(current_stream(stream.device()), handle(stream));
        return stream_of(stream.device(), before);
    }
    Stream getStreamFromGlobalPool(Device device, bool urgent) const override
    {
        static struct {
            void *streams[POOL_SIZE];
            unsigned taken;
        } pools[MOST_GPUS][2];
        c10::DeviceGuard on(resolved(device));
        std::lock_guard guard(lock);
        auto &pool = pools[current_device().index()][urgent];
        void *&stream = pool.streams[pool.taken++ % POOL_SIZE];
        if (!stream)
            cudaStreamCreateWithFlags(&stream, 1);
        return stream_of(device, stream);
    }
    Stream getNewStream(Device device, int priority) const override
    {
        return getStreamFromGlobalPool(device, priority < 0);
    }
    bool queryStream(const Stream &stream) const override
    {
        c10::DeviceGuard on(stream.device());
        return !cudaStreamQuery(handle(stream));
    }
    void synchronizeStream(const Stream &stream) const override
    {
        synchronize(stream.device(), handle(stream));
    }
    void synchronizeDevice(DeviceIndex) const override
    {
        stand_in_synchronize();
    }
    void record(void **event, const Stream &stream, DeviceIndex, c10::EventFlag) const override
    {
        c10::DeviceGuard on(stream.device());
        if (!*event)
            cudaEventCreateWithFlags(event, 0);
        cudaEventRecord(*event, handle(stream));
    }
    void block(void *event, const Stream &stream) const override
    {
        c10::DeviceGuard on(stream.device());
        if (event)
            cudaStreamWaitEvent(handle(stream), event, 0);
    }
    bool queryEvent(void *event) const override
    {
        return !event || !cudaEventQuery(event);
    }
    void synchronizeEvent(void *event) const override
    {
        while (!queryEvent(event))
            usleep(200);
    }
    void destroyEvent(void *event, DeviceIndex) const noexcept override
    {
        cudaEventDestroy(event);
    }
    void recordDataPtrOnStream(const c10::DataPtr &memory, const Stream &stream) const override
    {
        record_use(memory, stream);
    }
};

struct Hooks : at::CUDAHooksInterface {
    void init() const override
    {
    }
    bool isBuilt() const override
    {
        return true;
    }
    bool isAvailable() const override
    {
        return true;
    }
    bool hasCUDA() const override
    {
        return true;
    }
    bool hasPrimaryContext(DeviceIndex) const override
    {
        return true;
    }
    bool isPinnedPtr(const void *) const override
    {
        return true;
    }
    at::Allocator *getPinnedMemoryAllocator() const override
    {
        return c10::GetCPUAllocator();
    }
};

/* DDP insists on one for each kind of device. */
struct Timer : c10d::Timer {
    Timer(Device)
    {
    }
    std::optional<int64_t> measureDifference(Event, Event) override
    {
        return std::nullopt;
    }
};

void launch(Device device, std::function<void()> kernel)
{
    auto run = [](void *work) {
        std::unique_ptr<std::function<void()>> own(static_cast<std::function<void()> *>(work));
        c10::InferenceMode writes_to_any_tensor;
        (*own)();
    };
    c10::DeviceGuard on(device);
    cudaLaunchHostFunc(current_stream(device), run, new std::function(std::move(kernel)));
}

/* A CPU tensor on the same bytes, for kernels alone. It owns nothing. */
Tensor exposed(const Tensor &tensor)
{
    size_t size = tensor.storage().nbytes();
    void *bytes = size ? stand_in_resolve(tensor.storage().data(), size) : nullptr;
    c10::Storage storage({}, size, c10::DataPtr(bytes, c10::kCPU));
    Tensor own =
        at::detail::make_tensor<c10::TensorImpl>(std::move(storage), ON_CPU, tensor.dtype());
    own.unsafeGetTensorImpl()->set_sizes_and_strides(tensor.sizes(), tensor.strides(),
                                                     tensor.storage_offset());
    own._set_conj(tensor.is_conj());
    own._set_neg(tensor.is_neg());
    return own;
}

Tensor empty(c10::IntArrayRef size, std::optional<c10::ScalarType> type, std::optional<c10::Layout>,
             std::optional<Device> device, std::optional<bool>,
             std::optional<c10::MemoryFormat> format)
{
    c10::DeviceGuard on(resolved(*device));
    return at::detail::empty_generic(size, &allocator, ON_GPU, c10::dtype_or_default(type), format);
}

Tensor empty_strided(c10::IntArrayRef size, c10::IntArrayRef stride,
                     std::optional<c10::ScalarType> type, std::optional<c10::Layout>,
                     std::optional<Device> device, std::optional<bool>)
{
    c10::DeviceGuard on(resolved(*device));
    return at::detail::empty_strided_generic(size, stride, &allocator, ON_GPU,
                                             c10::dtype_or_default(type));
}

Tensor &copy(Tensor &to, const Tensor &from, bool non_blocking)
{
    Device device = to.is_cuda() ? to.device() : from.device();
    launch(device, [target = to.is_cuda() ? exposed(to) : to,
                    source = from.is_cuda() ? exposed(from) : from.clone(),
                    delay = to.is_cuda() ? copy_microseconds.load() : 0] {
        if (delay)
            usleep(delay);
        target.copy_(source);
    });
    if (to.is_cpu() || (from.is_cpu() && !non_blocking))
        synchronize(device, current_stream(device));
    return to;
}

void resize_storage(c10::StorageImpl *storage, size_t size)
{
    c10::DeviceGuard on(storage->device());
    c10::DataPtr memory = allocator.allocate(size);
    if (size_t kept = std::min(size, storage->nbytes()))
        launch(storage->device(), [kept, to = memory.get(), from = storage->data()] {
            memcpy(stand_in_resolve(to, kept), stand_in_resolve(from, kept), kept);
        });
    storage->set_data_ptr_noswap(std::move(memory));
    storage->set_nbytes(size);
}

const Tensor &resize(const Tensor &tensor, c10::IntArrayRef size, std::optional<c10::MemoryFormat>)
{
    if (tensor.sizes() != size)
        tensor.unsafeGetTensorImpl()->set_sizes_contiguous(size);
    size_t bytes = (tensor.storage_offset() + tensor.numel()) * tensor.itemsize();
    if (bytes > tensor.storage().nbytes())
        resize_storage(tensor.storage().unsafeGetStorageImpl(), bytes);
    return tensor;
}

void record_stream(Tensor &tensor, Stream stream)
{
    record_use(tensor.storage().data_ptr(), stream);
}

/* The value with each of its tensors changed. */
IValue mapped(const IValue &value, const std::function<Tensor(const Tensor &)> &change)
{
    if (value.isTensor())
        return value.toTensor().defined() ? IValue(change(value.toTensor())) : value;
    if (!value.isList())
        return value;
    c10::impl::GenericList list(value.toList().elementType());
    for (const IValue &item : value.toListRef())
        list.push_back(mapped(item, change));
    return list;
}

void any_operator(const c10::OperatorHandle &op, torch::jit::Stack *stack)
{
    const c10::FunctionSchema &schema = op.schema();
    const auto &results = schema.returns();
    const c10::AliasInfo *alias = results.empty() ? nullptr : results[0].alias_info();
    if ((alias && !alias->isWrite()) || schema.name() == "aten::set_")
        return op.redispatchBoxed(ON_CPU, stack); /* A view touches no memory. */

    torch::jit::Stack given = torch::jit::pop(*stack, schema.arguments().size()), on_host;
    std::vector<size_t> written;
    Device device = current_device();
    bool waits = !results.empty() && !alias;
    for (size_t i = 0; i < given.size(); i++) {
        const c10::AliasInfo *use = schema.arguments()[i].alias_info();
        bool writes = use && use->isWrite();
        if (writes)
            written.push_back(i);
        on_host.push_back(mapped(given[i], [&](const Tensor &tensor) {
            if (!tensor.is_cuda())
                return tensor;
            device = tensor.device();
            if (!writes || tensor.numel())
                return exposed(tensor);
            waits = true;
            return tensor.new_empty(tensor.sizes(), tensor.options().device(c10::kCPU));
        }));
        if (given[i].isDevice())
            on_host.back() = Device(c10::kCPU);
    }

    if (waits) {
        synchronize(device, current_stream(device));
        torch::jit::Stack found = on_host;
        op.callBoxed(found);
        for (size_t i : written)
            if (given[i].isTensor() && !given[i].toTensor().numel())
                given[i]
                    .toTensor()
                    .resize_(on_host[i].toTensor().sizes())
                    .copy_(on_host[i].toTensor());
        if (!alias)
            for (const IValue &result : found)
                stack->push_back(mapped(result, [&](const Tensor &own) { return own.to(device); }));
    } else {
        launch(device, [op, on_host]() mutable { op.callBoxed(on_host); });
    }
    for (size_t i = 0; alias && i < results.size(); i++)
        stack->push_back(given[written[i]]);
}

} // namespace

C10_REGISTER_GUARD_IMPL(CUDA, Runtime);

namespace c10d
{
C10_REGISTER_TYPED_CLASS(TimerRegistry, c10::kCUDA, ::Timer)
}

TORCH_LIBRARY_IMPL(aten, CUDA, library)
{
    /* `import torch` has chosen its hooks for good, so these are made in their place. */
    static_assert(sizeof(Hooks) == sizeof(at::CUDAHooksInterface));
    new (const_cast<at::CUDAHooksInterface *>(&at::detail::getCUDAHooks())) Hooks;
    c10::SetAllocator(c10::kCUDA, &allocator);
    library.impl("empty.memory_format", empty);
    library.impl("empty_strided", empty_strided);
    library.impl("copy_", copy);
    library.impl("resize_", resize);
    library.impl("record_stream", record_stream);
}

TORCH_LIBRARY_IMPL(_, CUDA, library)
{
    library.fallback(torch::CppFunction::makeFromBoxedFunction<any_operator>());
}

extern "C" {

void torch_device_resize(c10::StorageImpl *storage, size_t size)
{
    resize_storage(storage, size);
}

void torch_device_slow_down(unsigned microseconds)
{
    copy_microseconds = microseconds;
}

/* Holds the current stream until the latch is posted. */
sem_t *torch_device_hold(void)
{
    auto *latch = new sem_t;
    sem_init(latch, 0, 0);
    launch(current_device(), [latch] {
        while (sem_wait(latch))
            continue;
    });
    return latch;
}
}
