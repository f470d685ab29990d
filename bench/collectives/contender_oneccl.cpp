/*
 * oneCCL, whose interface for host memory is C++. MPI starts it and serves the untimed calls.
 * A failure throws, which ends the program.
 */
extern "C" {
#include "untimed_mpi.h"
}

#include <mpi.h>
#include <oneapi/ccl.hpp>
#include <optional>

static std::optional<ccl::communicator> world;

place contender_start(void)
{
    int threading;
    ccl::init();
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &threading);
    place self = place_in_mpi();
    auto store = self.rank == 0 ? ccl::create_main_kvs() : nullptr;
    auto address = store ? store->get_address() : ccl::kvs::address_type{};
    MPI_Bcast(address.data(), address.size(), MPI_BYTE, 0, MPI_COMM_WORLD);
    world =
        ccl::create_communicator(self.ranks, self.rank, store ? store : ccl::create_kvs(address));
    return self;
}

void contender_end(void)
{
    world.reset();
    MPI_Finalize();
}

static void allreduce(const call *given)
{
    ccl::allreduce(given->send.data, given->recv.data, given->recv.count, ccl::reduction::sum,
                   *world)
        .wait();
}

static void broadcast(const call *given)
{
    ccl::broadcast(given->recv.data, given->recv.count, 0, *world).wait();
}

static void reduce(const call *given)
{
    ccl::reduce(given->send.data, given->recv.data, given->recv.count, ccl::reduction::sum, 0,
                *world)
        .wait();
}

static void reduce_scatter(const call *given)
{
    ccl::reduce_scatter(given->send.data, given->recv.data, given->recv.count, ccl::reduction::sum,
                        *world)
        .wait();
}

static void allgather(const call *given)
{
    ccl::allgather(given->send.data, given->recv.data, given->send.count, *world).wait();
}

static void alltoall(const call *given)
{
    ccl::alltoall(given->send.data, given->recv.data, given->send.counts[0], *world).wait();
}

static void barrier(const call *)
{
    ccl::barrier(*world).wait();
}

const timed_call contender_calls[] = {
    {"allreduce", allreduce}, {"broadcast", broadcast},
    {"reduce", reduce},       {"reduce-scatter", reduce_scatter},
    {"allgather", allgather}, {"alltoall", alltoall},
    {"barrier", barrier},     {},
};
