/*
 * oneCCL, whose interface for host memory is C++. MPI starts it and serves the untimed calls.
 * A failure throws, which ends the program.
 */
extern "C" {
#include "contender.h"
}

#include <mpi.h>
#include <oneapi/ccl.hpp>
#include <optional>
#include <stdexcept>

static std::optional<ccl::communicator> world;

void contender_start(int *rank, int *size)
{
    int threading;
    ccl::init();
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &threading);
    MPI_Comm_rank(MPI_COMM_WORLD, rank);
    MPI_Comm_size(MPI_COMM_WORLD, size);
    auto store = *rank == 0 ? ccl::create_main_kvs() : nullptr;
    auto address = store ? store->get_address() : ccl::kvs::address_type{};
    MPI_Bcast(address.data(), address.size(), MPI_BYTE, 0, MPI_COMM_WORLD);
    world = ccl::create_communicator(*size, *rank, store ? store : ccl::create_kvs(address));
}

void contender_end(void)
{
    world.reset();
    MPI_Finalize();
}

void contender_allreduce(const float *send, float *recv, int recv_count)
{
    ccl::allreduce(send, recv, recv_count, ccl::reduction::sum, *world).wait();
}

void contender_broadcast(const float *, float *recv, int recv_count)
{
    ccl::broadcast(recv, recv_count, 0, *world).wait();
}

void contender_reduce(const float *send, float *recv, int recv_count)
{
    ccl::reduce(send, recv, recv_count, ccl::reduction::sum, 0, *world).wait();
}

void contender_reduce_scatter(const float *send, float *recv, int recv_count)
{
    ccl::reduce_scatter(send, recv, recv_count, ccl::reduction::sum, *world).wait();
}

void contender_allgather(const float *send, float *recv, int recv_count)
{
    ccl::allgather(send, recv, recv_count / world->size(), *world).wait();
}

void contender_ping_pong(const float *, float *, int)
{
    throw std::invalid_argument("oneCCL takes no part in the timing of messages");
}

void contender_exchange(const float *send, float *recv, int recv_count)
{
    contender_ping_pong(send, recv, recv_count);
}
