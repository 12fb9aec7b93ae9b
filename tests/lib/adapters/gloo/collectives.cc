#include "tests/lib/adapters/gloo/collectives.h"

#include "gloo/allgather.h"
#include "gloo/allgather_ring.h"
#include "gloo/allgatherv.h"
#include "gloo/allreduce.h"
#include "gloo/allreduce_halving_doubling.h"
#include "gloo/allreduce_ring.h"
#include "gloo/allreduce_ring_chunked.h"
#include "gloo/alltoall.h"
#include "gloo/barrier.h"
#include "gloo/barrier_all_to_all.h"
#include "gloo/barrier_all_to_one.h"
#include "gloo/broadcast.h"
#include "gloo/broadcast_one_to_all.h"
#include "gloo/gather.h"
#include "gloo/math.h"
#include "gloo/reduce.h"
#include "gloo/reduce_scatter.h"
#include "gloo/scatter.h"

namespace metaroce::gloo_test {
namespace {

constexpr void (*kSum)(void*, const void*, const void*, size_t) = &::gloo::sum<uint32_t>;

uint32_t Word(uint32_t seed, size_t index) {
  return (static_cast<uint32_t>(index) + 1) * 2654435761U * (2 * seed + 1);
}

template <typename Expected>
bool Holds(const Words& words, size_t count, Expected expected) {
  bool same = true;
  for (size_t i = 0; i < count; ++i) same &= words[i] == expected(i);
  return same;
}

// The first n odd numbers add up to n squared.
bool HoldsSums(const Words& words, size_t count, uint32_t ranks, size_t first = 0) {
  return Holds(words, count, [&](size_t i) { return Word(0, first + i) * ranks * ranks; });
}

// Part r must come from rank r, where it began at `first`.
bool HoldsParts(const Words& words, int ranks, size_t first = 0) {
  const size_t part = words.size() / ranks;
  bool same = true;
  for (int rank = 0; rank < ranks; ++rank) {
    for (size_t i = 0; i < part; ++i) same &= words[rank * part + i] == Word(rank, first + i);
  }
  return same;
}

size_t WordsEach(const ContextPtr& context, size_t bytes) {
  return (bytes / sizeof(uint32_t) + context->size - 1) / context->size;
}

bool BcubeAllReduce(const ContextPtr& context, size_t bytes) {
  Words words = Pattern(context->rank, bytes);
  ::gloo::AllreduceOptions options(context);
  options.setAlgorithm(::gloo::AllreduceOptions::Algorithm::BCUBE);
  options.setOutput(words.data(), words.size());
  options.setReduceFunction(kSum);
  ::gloo::allreduce(options);
  return HoldsSums(words, words.size(), context->size);
}

bool Reduce(const ContextPtr& context, size_t bytes) {
  Words words = Pattern(context->rank, bytes);
  ::gloo::ReduceOptions options(context);
  options.setOutput(words.data(), words.size());
  options.setReduceFunction(kSum);
  options.setRoot(0);
  ::gloo::reduce(options);
  return context->rank != 0 || HoldsSums(words, words.size(), context->size);
}

bool GatherAndScatter(const ContextPtr& context, size_t bytes) {
  Words own = Pattern(context->rank, bytes);
  Words all(own.size() * context->size);
  Words back(own.size());
  ::gloo::GatherOptions gather(context);
  ::gloo::ScatterOptions scatter(context);
  gather.setRoot(0);
  gather.setInput(own.data(), own.size());
  scatter.setRoot(0);
  scatter.setOutput(back.data(), back.size());
  if (context->rank == 0) {
    std::vector<uint32_t*> parts(context->size);
    for (size_t i = 0; i < parts.size(); ++i) parts[i] = &all[i * own.size()];
    gather.setOutput(all.data(), all.size());
    scatter.setInputs(parts, own.size());
  }
  ::gloo::gather(gather);
  ::gloo::scatter(scatter);
  return back == own && (context->rank != 0 || HoldsParts(all, context->size));
}

// Twice, because a bound buffer is made to be used again.
template <typename Algorithm>
bool BoundAllReduce(const ContextPtr& context, size_t bytes) {
  Words words = Pattern(context->rank, bytes);
  Algorithm algorithm(context, {words.data()}, words.size());
  algorithm.run();
  const bool first = HoldsSums(words, words.size(), context->size);
  for (size_t i = 0; i < words.size(); ++i) words[i] = Word(context->rank, i + 1);
  algorithm.run();
  return first && HoldsSums(words, words.size(), context->size, 1);
}

bool BoundAllGather(const ContextPtr& context, size_t bytes) {
  const Words own = Pattern(context->rank, bytes);
  Words all(own.size() * context->size);
  ::gloo::AllgatherRing<uint32_t>(context, {own.data()}, all.data(), own.size()).run();
  return HoldsParts(all, context->size);
}

bool BoundBroadcast(const ContextPtr& context, size_t bytes) {
  Words words = Pattern(context->rank, bytes);
  ::gloo::BroadcastOneToAll<uint32_t>(context, {words.data()}, words.size(), 1).run();
  ::gloo::BarrierAllToAll(context).run();
  ::gloo::BarrierAllToOne(context).run();
  return words == Pattern(1, bytes);
}

}  // namespace

Words Pattern(int seed, size_t bytes) {
  Words words(bytes / sizeof(uint32_t));
  for (size_t i = 0; i < words.size(); ++i) words[i] = Word(seed, i);
  return words;
}

bool AllReduce(const ContextPtr& context, size_t bytes) {
  Words words = Pattern(context->rank, bytes);
  ::gloo::AllreduceOptions options(context);
  options.setOutput(words.data(), words.size());
  options.setReduceFunction(kSum);
  ::gloo::allreduce(options);
  return HoldsSums(words, words.size(), context->size);
}

bool AllGather(const ContextPtr& context, size_t bytes) {
  Words own = Pattern(context->rank, WordsEach(context, bytes) * sizeof(uint32_t));
  Words all(own.size() * context->size);
  // Debian's allgather() divides by the size of the output, on any transport.
  if (all.empty()) {
    ::gloo::AllgathervOptions options(context);
    options.setInput(own.data(), 0);
    options.setOutput(all.data(), std::vector<size_t>(context->size));
    ::gloo::allgatherv(options);
    return true;
  }
  ::gloo::AllgatherOptions options(context);
  options.setInput(own.data(), own.size());
  options.setOutput(all.data(), all.size());
  ::gloo::allgather(options);
  return HoldsParts(all, context->size);
}

bool ReduceScatter(const ContextPtr& context, size_t bytes) {
  const size_t each = WordsEach(context, bytes);
  Words words = Pattern(context->rank, each * context->size * sizeof(uint32_t));
  ::gloo::ReduceScatterHalvingDoubling<uint32_t>(context, {words.data()}, words.size(),
                                                 std::vector<int>(context->size, each))
      .run();
  return HoldsSums(words, each, context->size, each * context->rank);
}

bool Broadcast(const ContextPtr& context, size_t bytes) {
  const int root = context->size - 1;
  Words words = Pattern(context->rank, bytes);
  ::gloo::BroadcastOptions options(context);
  options.setRoot(root);
  options.setOutput(words.data(), words.size());
  ::gloo::broadcast(options);
  return Holds(words, words.size(), [&](size_t i) { return Word(root, i); });
}

bool AllToAll(const ContextPtr& context, size_t bytes) {
  const size_t each = WordsEach(context, bytes);
  Words in = Pattern(context->rank, each * context->size * sizeof(uint32_t));
  Words out(in.size());
  ::gloo::AlltoallOptions options(context);
  options.setInput(in.data(), in.size());
  options.setOutput(out.data(), out.size());
  ::gloo::alltoall(options);
  return HoldsParts(out, context->size, each * context->rank);
}

void Barrier(const ContextPtr& context) {
  ::gloo::BarrierOptions options(context);
  ::gloo::barrier(options);
}

std::vector<Collective> OtherAlgorithms() {
  return {{"b-cube", BcubeAllReduce},
          {"reduce", Reduce},
          {"gather and scatter", GatherAndScatter},
          {"ring", BoundAllReduce<::gloo::AllreduceRing<uint32_t>>},
          {"chunked ring", BoundAllReduce<::gloo::AllreduceRingChunked<uint32_t>>},
          {"halving and doubling", BoundAllReduce<::gloo::AllreduceHalvingDoubling<uint32_t>>},
          {"all-gather ring", BoundAllGather},
          {"one to all, and barriers", BoundBroadcast}};
}

}  // namespace metaroce::gloo_test
