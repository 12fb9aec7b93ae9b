// Streams frames through memif from one lcore to another. The ring itself is the flow control.
// The driver copies at each end, which is no slower than its zero-copy mode.

#include "bench/limit/limit.h"

#include <rte_eal.h>
#include <rte_ethdev.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <filesystem>
#include <new>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "base/spin_until.h"
#include "base/status.h"
#include "bench/limit/packet.h"
#include "bench/limit/socket.h"

namespace metaroce::bench {
namespace {

constexpr uint16_t kPort = 0;
constexpr uint16_t kFrames = 32;
constexpr uint16_t kFrameBufferBytes = 4352;
// Room for Ethernet, IPv4 and UDP.
constexpr size_t kOuterBytes = 42;
constexpr Duration kStartTimeout = std::chrono::seconds(20);

// In memory that both processes share.
struct Tally {
  std::atomic<bool> listening = false;
  std::atomic<bool> damaged = false;
  std::atomic<uint64_t> bytes = 0;
};

template <typename Condition>
absl::Status Await(Condition holds) {
  if (SpinUntil(holds, kStartTimeout)) return absl::OkStatus();
  return absl::UnavailableError("the other process did not start its memif");
}

absl::StatusOr<rte_mempool*> SetUpMemif(const char* role, const std::string& socket) {
  std::vector<std::string> words = {"metaroce",
                                    "--no-huge",
                                    "--no-pci",
                                    "--no-shconf",
                                    "--no-telemetry",
                                    "--log-level=4",
                                    "-m64",
                                    absl::StrCat("--lcores=0@", sched_getcpu()),
                                    absl::StrCat("--file-prefix=metaroce-", getpid()),
                                    absl::StrCat("--vdev=net_memif0,role=", role, ",socket=",
                                                 socket, ",rsize=8,bsize=", kFrameBufferBytes)};
  std::vector<char*> argv;
  argv.reserve(words.size());
  for (std::string& word : words) argv.push_back(word.data());
  const bool started = rte_eal_init(static_cast<int>(argv.size()), argv.data()) >= 0;
  const std::filesystem::path unused = rte_eal_get_runtime_dir();
  if (rmdir(unused.c_str()) == 0) rmdir(unused.parent_path().c_str());

  rte_mempool* pool =
      started ? rte_pktmbuf_pool_create("limit", 511, 2 * kFrames, 0,
                                        RTE_PKTMBUF_HEADROOM + kFrameBufferBytes, SOCKET_ID_ANY)
              : nullptr;
  const rte_eth_conf settings = {};
  if (pool == nullptr || rte_eth_dev_configure(kPort, 1, 1, &settings) != 0 ||
      rte_eth_rx_queue_setup(kPort, 0, 0, 0, nullptr, pool) != 0 ||
      rte_eth_tx_queue_setup(kPort, 0, 0, 0, nullptr) != 0) {
    return absl::FailedPreconditionError("cannot set up memif; install Debian's librte-net-memif");
  }
  return pool;
}

std::byte* PacketOf(rte_mbuf* frame) {
  return static_cast<std::byte*>(frame->buf_addr) + frame->data_off + kOuterBytes;
}

bool HasLink() {
  rte_eth_link link = {};
  return rte_eth_link_get_nowait(kPort, &link) == 0 && link.link_status == RTE_ETH_LINK_UP;
}

absl::Status SendFrames(const LimitOptions& options, const std::string& socket, Tally& tally,
                        BandwidthLimit& limit) {
  METAROCE_ASSIGN_OR_RETURN(rte_mempool * pool, SetUpMemif("client", socket));
  METAROCE_RETURN_IF_ERROR(Await([&] { return tally.listening.load(); }));
  if (rte_eth_dev_start(kPort) != 0) return absl::UnavailableError("cannot connect to the memif");
  METAROCE_RETURN_IF_ERROR(Await(HasLink));

  WorkingSet memory(options.working_set_bytes);
  std::array<rte_mbuf*, kFrames> frames = {};
  uint16_t sent = kFrames;
  for (const Time start = Now(); limit.elapsed < options.duration; limit.elapsed = Now() - start) {
    if (sent == kFrames && rte_pktmbuf_alloc_bulk(pool, frames.data(), kFrames) == 0) {
      for (rte_mbuf* frame : frames) {
        frame->pkt_len = frame->data_len = kOuterBytes + kLimitPacketBytes;
        memory.BuildPacket(PacketOf(frame));
      }
      sent = 0;
    }
    sent += rte_eth_tx_burst(kPort, 0, frames.data() + sent, kFrames - sent);
  }
  limit.bytes = tally.bytes;
  if (tally.damaged) return absl::DataLossError("a packet was damaged");
  return HasLink() ? absl::OkStatus() : absl::UnavailableError("the other process went away");
}

// Runs until it is killed.
absl::Status ReceiveFrames(const LimitOptions& options, const std::string& socket, Tally& tally) {
  METAROCE_RETURN_IF_ERROR(SetUpMemif("server", socket).status());
  if (rte_eth_dev_start(kPort) != 0) return absl::UnavailableError("cannot start the memif");
  WorkingSet memory(options.working_set_bytes);
  std::array<rte_mbuf*, kFrames> frames = {};
  tally.listening = true;
  METAROCE_RETURN_IF_ERROR(Await(HasLink));
  for (uint64_t bytes = 0;;) {
    const uint16_t count = rte_eth_rx_burst(kPort, 0, frames.data(), kFrames);
    for (uint16_t i = 0; i < count; ++i) {
      if (!memory.PlacePacket(PacketOf(frames[i]))) tally.damaged = true;
    }
    rte_pktmbuf_free_bulk(frames.data(), count);
    bytes += count * kLimitPayloadBytes;
    tally.bytes.store(bytes, std::memory_order_relaxed);
  }
}

absl::StatusOr<BandwidthLimit> MeasureOverMemif(const LimitOptions& options) {
  void* shared =
      mmap(nullptr, sizeof(Tally), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) return absl::ErrnoToStatus(errno, "cannot map shared memory");
  Tally& tally = *new (shared) Tally;
  const std::string socket = absl::StrCat("metaroce-limit-", getpid());
  BandwidthLimit limit;
  absl::Status status = RunBothEnds(
      options.cpus, [&] { return SendFrames(options, socket, tally, limit); },
      [&] { return ReceiveFrames(options, socket, tally); });
  munmap(shared, sizeof(Tally));
  if (!status.ok()) return status;
  return limit;
}

}  // namespace
}  // namespace metaroce::bench

// NOLINTNEXTLINE(readability-identifier-naming): the name that the command looks up.
void metaroce_dpdk_limit(const metaroce::bench::LimitOptions& options,
                         absl::StatusOr<metaroce::bench::BandwidthLimit>& result) {
  result = metaroce::bench::MeasureOverMemif(options);
}
