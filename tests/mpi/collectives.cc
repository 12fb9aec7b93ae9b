// An ordinary MPI program, which knows nothing of metaroce. It checks every element of all-reduces
// and all-to-alls of several sizes, of exchanges and of one put, and aborts on a wrong one.

#include <malloc.h>
#include <mpi.h>
#include <sys/mman.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <vector>

namespace {

uint32_t Element(uint32_t from, uint32_t to, uint32_t index) {
  return (index + 1) * 2654435761U * (2 * from + 1) + to * 40503U;
}

void Check(bool exact, const char* collective, int count) {
  if (exact) return;
  std::fprintf(stderr, "%s of %d elements is wrong\n", collective, count);
  MPI_Abort(MPI_COMM_WORLD, 1);
}

void AllReduce(int rank, int ranks, int count) {
  std::vector<uint32_t> ours(count);
  std::vector<uint32_t> expected(count);
  std::vector<uint32_t> sums(count);
  for (int i = 0; i < count; ++i) {
    ours[i] = Element(rank, 0, i);
    for (int from = 0; from < ranks; ++from) expected[i] += Element(from, 0, i);
  }
  MPI_Allreduce(ours.data(), sums.data(), count, MPI_UINT32_T, MPI_SUM, MPI_COMM_WORLD);
  Check(sums == expected, "all-reduce", count);
}

void AllToAll(int rank, int ranks, int count) {
  std::vector<uint32_t> ours;
  std::vector<uint32_t> expected;
  for (int peer = 0; peer < ranks; ++peer) {
    for (int i = 0; i < count; ++i) {
      ours.push_back(Element(rank, peer, i));
      expected.push_back(Element(peer, rank, i));
    }
  }
  std::vector<uint32_t> theirs(ours.size());
  MPI_Alltoall(ours.data(), count, MPI_UINT32_T, theirs.data(), count, MPI_UINT32_T,
               MPI_COMM_WORLD);
  Check(theirs == expected, "all-to-all", count);
}

// A library that keeps memory registered must notice when other pages take its place.
void ExchangeInReusedMemory(int rank, int ranks) {
  constexpr int kCount = 1 << 18;
  constexpr size_t kBytes = 2 * sizeof(uint32_t) * kCount;
  const int before = (rank + ranks - 1) % ranks;
  for (uint32_t round = 0; round < 6; ++round) {
    const bool mapped = round % 2 == 0;
    auto* const ours = static_cast<uint32_t*>(
        mapped ? mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
               : std::malloc(kBytes));
    uint32_t* const theirs = ours + kCount;
    for (int i = 0; i < kCount; ++i) ours[i] = Element(rank, round, i);
    MPI_Sendrecv(ours, kCount, MPI_UINT32_T, (rank + 1) % ranks, 0, theirs, kCount, MPI_UINT32_T,
                 before, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < kCount; ++i) {
      Check(theirs[i] == Element(before, round, i), "an exchange in reused memory", kCount);
    }
    if (mapped) {
      munmap(ours, kBytes);
    } else {
      std::free(ours);
      malloc_trim(0);
    }
  }
}

void PutToNeighbour(int rank, int ranks) {
  const uint32_t ours = Element(rank, 0, 0);
  uint32_t theirs = 0;
  MPI_Win window = MPI_WIN_NULL;
  MPI_Win_create(&theirs, sizeof(theirs), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
  MPI_Win_fence(0, window);
  MPI_Put(&ours, 1, MPI_UINT32_T, (rank + 1) % ranks, 0, 1, MPI_UINT32_T, window);
  MPI_Win_fence(0, window);
  MPI_Win_free(&window);
  Check(theirs == Element((rank + ranks - 1) % ranks, 0, 0), "put", 1);
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  // From what a library sends inline to what it has the peer read.
  for (const int count : {0, 1, 1000, 16'385, 1 << 20}) {
    AllReduce(rank, ranks, count);
    AllToAll(rank, ranks, count);
  }
  ExchangeInReusedMemory(rank, ranks);
#if OMPI_MAJOR_VERSION >= 5
  // It has no one-sided calls over libfabric's verbs.
  const char* const messages = std::getenv("OMPI_MCA_pml");
  if (messages == nullptr || std::string_view(messages) != "cm") PutToNeighbour(rank, ranks);
#else
  PutToNeighbour(rank, ranks);
#endif
  MPI_Finalize();
  std::printf("rank %d of %d is exact\n", rank, ranks);
}
