#include <gloo/allgather.h>
#include <gloo/allreduce.h>
#include <gloo/alltoall.h>
#include <gloo/barrier.h>
#include <gloo/broadcast.h>
#include <gloo/math.h>
#include <gloo/reduce_scatter.h>
#include <gloo/rendezvous/context.h>
#include <gloo/transport/tcp/device.h>

#include <algorithm>
#include <chrono>
#include <exception>
#include <map>
#include <stdexcept>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "lib/adapters/gloo/store.h"
#include "metaroce/gloo.h"
#include "tools/validate/collectives.h"

namespace metaroce::validate {
namespace {

using Words = std::vector<uint32_t>;
using Context = std::shared_ptr<gloo::Context>;

// While Gloo connects, all ranks set their keys in the same order, so each set can be an exchange.
class SharedStore : public gloo::rendezvous::Store {
 public:
  explicit SharedStore(Ranks& ranks) : ranks_(ranks) {}

  void set(const std::string& key, const std::vector<char>& data) override {
    const auto all = ranks_.Share({key, std::string(data.begin(), data.end())});
    if (!all.ok()) throw std::runtime_error(std::string(all.status().message()));
    for (const Fields& pair : *all) values_[pair[0]].assign(pair[1].begin(), pair[1].end());
  }

  std::vector<char> get(const std::string& key) override { return values_.at(key); }

  using Store::wait;
  void wait(const std::vector<std::string>& keys) override {
    for (const std::string& key : keys) {
      if (!values_.contains(key)) throw std::runtime_error("no rank has set " + key);
    }
  }

 private:
  Ranks& ranks_;
  std::map<std::string, std::vector<char>> values_;
};

template <typename GlooOptions>
GlooOptions WithBuffers(const Context& context, Words& in, size_t in_words, Words& out) {
  GlooOptions options(context);
  options.setInput(in.data(), in_words);
  options.setOutput(out.data(), out.size());
  return options;
}

// One collective on buffers of its own, which hold `block` words for each rank.
class Trial {
 public:
  Trial(const Context& context, Collective collective, size_t block)
      : context_(context), collective_(collective), block_(block), in_(block * context->size) {
    for (size_t i = 0; i < in_.size(); ++i) in_[i] = TestWord(context->rank, i);
    if (collective != Collective::kReduceScatter) {
      out_.resize(in_.size());
      return;
    }
    reduce_scatter_ = std::make_unique<gloo::ReduceScatterHalvingDoubling<uint32_t>>(
        context, std::vector{in_.data()}, in_.size(), std::vector<int>(context->size, block));
  }

  void Run() {
    switch (collective_) {
      case Collective::kAllReduce: {
        auto options = WithBuffers<gloo::AllreduceOptions>(context_, in_, in_.size(), out_);
        options.setReduceFunction([](void* sum, const void* a, const void* b, size_t words) {
          gloo::sum<uint32_t>(sum, a, b, words);
        });
        return gloo::allreduce(options);
      }
      case Collective::kAllGather: {
        auto options = WithBuffers<gloo::AllgatherOptions>(context_, in_, block_, out_);
        return gloo::allgather(options);
      }
      case Collective::kReduceScatter:
        return reduce_scatter_->run();
      case Collective::kBroadcast: {
        gloo::BroadcastOptions options(context_);
        options.setRoot(0);
        if (context_->rank == 0) options.setInput(in_.data(), in_.size());
        options.setOutput(out_.data(), out_.size());
        return gloo::broadcast(options);
      }
      case Collective::kAllToAll: {
        auto options = WithBuffers<gloo::AlltoallOptions>(context_, in_, in_.size(), out_);
        return gloo::alltoall(options);
      }
    }
  }

  // Only after the first run, since Gloo's reduce-scatter works in place.
  uint64_t CountWrong() const {
    const Words& result = reduce_scatter_ ? in_ : out_;
    const size_t words = reduce_scatter_ ? block_ : out_.size();
    uint64_t wrong = 0;
    for (size_t i = 0; i < words; ++i) wrong += result[i] != Expected(i) ? 1 : 0;
    return wrong;
  }

 private:
  uint32_t Expected(size_t i) const {
    const uint32_t size = context_->size;
    const size_t our_block = context_->rank * block_;
    switch (collective_) {
      case Collective::kAllReduce:
        return TestWord(0, i) * size * size;
      case Collective::kAllGather:
        return TestWord(i / block_, i % block_);
      case Collective::kReduceScatter:
        return TestWord(0, our_block + i) * size * size;
      case Collective::kAllToAll:
        return TestWord(i / block_, our_block + i % block_);
      case Collective::kBroadcast:
        break;
    }
    return TestWord(0, i);
  }

  Context context_;
  Collective collective_;
  size_t block_;
  Words in_;
  Words out_;
  std::unique_ptr<gloo::Algorithm> reduce_scatter_;
};

class GlooCollectives : public Collectives {
 public:
  GlooCollectives(Ranks& ranks, const Config& config, const std::string& tcp_host)
      : tcp_(!tcp_host.empty()) {
    gloo::transport::tcp::attr tcp = {};
    tcp.hostname = tcp_host;
    device_ = tcp_ ? gloo::transport::tcp::CreateDevice(tcp) : CreateGlooDevice(config);
    auto context = std::make_shared<gloo::rendezvous::Context>(ranks.rank(), ranks.size());
    context->setTimeout(std::chrono::ceil<std::chrono::milliseconds>(ranks.timeout()));
    context->connectFullMesh(AsArgument(std::make_shared<SharedStore>(ranks)), device_);
    context_ = context;
  }

  absl::StatusOr<CollectiveFigure> Measure(Collective collective, uint64_t bytes,
                                           uint32_t iterations) override try {
    const size_t row_bytes = sizeof(uint32_t) * context_->size;
    const size_t block = std::max<size_t>(bytes / row_bytes, 1);
    Trial trial(context_, collective, block);
    Barrier();
    trial.Run();
    const uint64_t wrong = trial.CountWrong();
    Barrier();
    const auto start = Now();
    for (uint32_t i = 0; i < iterations; ++i) trial.Run();
    const std::chrono::duration<double> elapsed = Now() - start;
    // A peer may still be writing to the trial's buffers.
    Barrier();
    return CollectiveFigure{.collective = collective,
                            .ranks = context_->size,
                            .bytes = block * row_bytes,
                            .seconds = elapsed.count() / iterations,
                            .wrong = wrong};
  } catch (const std::exception& error) {
    return absl::UnavailableError(
        absl::StrCat(Name(collective), " of ", bytes, " bytes failed: ", error.what()));
  }

  Counters counters() const override { return tcp_ ? Counters{} : GlooCounters(*device_); }

 private:
  void Barrier() {
    gloo::BarrierOptions options(context_);
    gloo::barrier(options);
  }

  bool tcp_;
  std::shared_ptr<gloo::transport::Device> device_;
  Context context_;
};

}  // namespace

void metaroce_open_collectives(Ranks& ranks, const Config& config, const std::string& tcp_host,
                               OpenedCollectives& out) try {
  out = std::make_unique<GlooCollectives>(ranks, config, tcp_host);
} catch (const std::exception& error) {
  out = absl::UnavailableError(absl::StrCat("Gloo cannot connect: ", error.what()));
}

}  // namespace metaroce::validate
