// libpcap is loaded only here and now. Some builds of it link libibverbs, which would otherwise be
// in every process of the command, beside ours.

#include "tools/check/capture_reader.h"

#include <dlfcn.h>
#include <pcap/pcap.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/status.h"

namespace metaroce::check {
namespace {

struct Libpcap {
  decltype(&pcap_open_offline_with_tstamp_precision) open = nullptr;
  decltype(&pcap_close) close = nullptr;
  decltype(&pcap_datalink) datalink = nullptr;
  decltype(&pcap_next_ex) next = nullptr;
  decltype(&pcap_file) file = nullptr;
  decltype(&pcap_geterr) error = nullptr;
};

template <typename Function>
bool FindSymbol(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  return function != nullptr;
}

absl::StatusOr<Libpcap> LoadLibpcap() {
  // Debian's name, and everybody else's.
  for (const char* name : {"libpcap.so.0.8", "libpcap.so.1"}) {
    void* const library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    Libpcap pcap;
    if (library != nullptr &&
        FindSymbol(library, "pcap_open_offline_with_tstamp_precision", pcap.open) &&
        FindSymbol(library, "pcap_close", pcap.close) &&
        FindSymbol(library, "pcap_datalink", pcap.datalink) &&
        FindSymbol(library, "pcap_next_ex", pcap.next) &&
        FindSymbol(library, "pcap_file", pcap.file) &&
        FindSymbol(library, "pcap_geterr", pcap.error)) {
      return pcap;
    }
  }
  return absl::FailedPreconditionError(
      "check needs libpcap; install it, on Debian and Ubuntu as libpcap0.8");
}

std::optional<Link> LinkOf(int type) {
  switch (type) {
    case DLT_EN10MB:
      return Link::kEthernet;
    case DLT_LINUX_SLL:
      return Link::kCooked;
    case DLT_LINUX_SLL2:
      return Link::kCooked2;
    case DLT_RAW:
    case DLT_IPV4:
    case DLT_IPV6:
      return Link::kRawIp;
    case DLT_NULL:
    case DLT_LOOP:
      return Link::kLoopback;
    default:
      return std::nullopt;
  }
}

// A damaged file may hold any date, and the difference of two must not overflow.
Time TimeOf(const timeval& stamp) {
  return Time(std::chrono::seconds(static_cast<uint32_t>(stamp.tv_sec)) +
              Duration(static_cast<uint32_t>(stamp.tv_usec)));
}

}  // namespace

absl::Status ReadCapture(const std::string& path, absl::FunctionRef<void(const Frame&)> on_frame) {
  METAROCE_ASSIGN_OR_RETURN(const Libpcap pcap, LoadLibpcap());
  const auto unreadable = [&](const auto&... why) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot read ", path, " as pcap or pcapng: ", why...));
  };
  std::array<char, PCAP_ERRBUF_SIZE> error = {};
  const std::unique_ptr<pcap_t, decltype(pcap.close)> file(
      pcap.open(path.c_str(), PCAP_TSTAMP_PRECISION_NANO, error.data()), pcap.close);
  if (file == nullptr) return unreadable(absl::StripPrefix(error.data(), path + ": "));
  const std::optional<Link> link = LinkOf(pcap.datalink(file.get()));
  if (!link) {
    return unreadable("its link type is ", pcap.datalink(file.get()),
                      ", and not Ethernet, Linux cooked, raw IP or loopback");
  }
  uint64_t frames = 0;
  for (;; ++frames) {
    pcap_pkthdr* header = nullptr;
    const u_char* data = nullptr;
    const int result = pcap.next(file.get(), &header, &data);
    if (result == PCAP_ERROR_BREAK) return absl::OkStatus();
    if (result != 1) break;
    on_frame({*link, TimeOf(header->ts), std::as_bytes(std::span(data, header->caplen)),
              header->len - std::min(header->len, header->caplen)});
  }
  if (std::feof(pcap.file(file.get())) != 0) {
    return absl::DataLossError(absl::StrCat(path, " is cut short in frame ", frames + 1));
  }
  return absl::DataLossError(
      absl::StrCat("cannot read ", path, " from frame ", frames + 1, ": ", pcap.error(file.get())));
}

}  // namespace metaroce::check
