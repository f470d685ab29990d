/* What gc-pagerank must print, worked out on the whole vector and without the library. */
#include <inttypes.h>
#include <stdio.h>

enum {
    N = 10000,
    ROUNDS = 60
};

static uint64_t hash(uint64_t key)
{
    key = (key + 1) * 0x9e3779b97f4a7c15;
    key ^= key >> 32;
    key *= 0xd6e8feb86659fd93;
    return key >> 32;
}

int main(void)
{
    static uint64_t scores[ROUNDS + 1][N];
    for (int round = 0; round <= ROUNDS; round++)
        for (int page = 0; page < N; page++)
            scores[round][page] = round ? 150000000 : 1000000000;
    for (int round = 0; round < ROUNDS; round++)
        for (uint64_t page = 0; page < N; page++) {
            uint64_t degree = hash(16 * page) % 8 + 1;
            for (uint64_t key = 16 * page + degree; key > 16 * page; key--)
                scores[round + 1][(hash(key) % N) * (hash(key) % N) / N] +=
                    scores[round][page] * 17 / (20 * degree);
        }

    const uint64_t *last = scores[ROUNDS];
    uint64_t leader = 0, checksum = 0;
    for (uint64_t page = 0; page < N; page++) {
        leader = last[page] >= last[leader] ? page : leader;
        checksum += last[page] * hash(16 * page);
    }
    printf("page %" PRIu64 " leads with %" PRIu64 " times the average; checksum %016" PRIx64 "\n",
           leader, last[leader] / 1000000000, checksum);
}
