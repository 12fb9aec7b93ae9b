// libpcap is loaded only here and now. Some builds of it link libibverbs, which would otherwise be
// in every process of the command, beside ours.

#include "tools/check/capture_reader.h"

#include <pcap/pcap.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "base/process/symbols.h"
#include "base/status.h"
#include "tools/check/input.h"
#include "tools/check/pcapng.h"

namespace metaroce::check {
namespace {

struct Libpcap {
  decltype(&pcap_fopen_offline_with_tstamp_precision) open = nullptr;
  decltype(&pcap_close) close = nullptr;
  decltype(&pcap_datalink) datalink = nullptr;
  decltype(&pcap_next_ex) next = nullptr;
  decltype(&pcap_geterr) error = nullptr;
};

absl::StatusOr<Libpcap> LoadLibpcap() {
  // Debian's name, and everybody else's.
  for (const char* name : {"libpcap.so.0.8", "libpcap.so.1"}) {
    void* const library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    Libpcap pcap;
    if (library != nullptr &&
        FindSymbol(library, "pcap_fopen_offline_with_tstamp_precision", pcap.open) &&
        FindSymbol(library, "pcap_close", pcap.close) &&
        FindSymbol(library, "pcap_datalink", pcap.datalink) &&
        FindSymbol(library, "pcap_next_ex", pcap.next) &&
        FindSymbol(library, "pcap_geterr", pcap.error)) {
      return pcap;
    }
  }
  return absl::FailedPreconditionError(
      "check needs libpcap; install it, on Debian and Ubuntu as libpcap0.8");
}

// It takes libpcap's DLT_ values and the files' LINKTYPE_ values, which differ only for raw IP.
Link LinkOf(int type) {
  constexpr int kLinktypeRaw = 101;
  switch (type) {
    case DLT_EN10MB:
      return Link::kEthernet;
    case DLT_LINUX_SLL:
      return Link::kCooked;
    case DLT_LINUX_SLL2:
      return Link::kCooked2;
    case kLinktypeRaw:
    case DLT_RAW:
    case DLT_IPV4:
    case DLT_IPV6:
      return Link::kRawIp;
    case DLT_NULL:
    case DLT_LOOP:
      return Link::kLoopback;
    default:
      return Link::kOther;
  }
}

absl::Status UnknownLink(int type) {
  return absl::InvalidArgumentError(absl::StrCat(
      "its link type is ", type, ", and not Ethernet, Linux cooked, raw IP or loopback"));
}

// A damaged file may hold any date, and the difference of two must not overflow.
Time TimeOf(const timeval& stamp) {
  return Time(std::chrono::seconds(static_cast<uint32_t>(stamp.tv_sec)) +
              Duration(static_cast<uint32_t>(stamp.tv_usec)));
}

using Stream = std::unique_ptr<FILE, int (*)(FILE*)>;

Stream StreamOf(Input& input) {
  cookie_io_functions_t functions = {};
  functions.read = [](void* from, char* bytes, size_t size) {
    return static_cast<ssize_t>(
        static_cast<Input*>(from)->Read({reinterpret_cast<uint8_t*>(bytes), size}));
  };
  return {fopencookie(&input, "r", functions), std::fclose};
}

// As ReadPcapng().
absl::Status ReadPcap(const Libpcap& pcap, Stream stream,
                      absl::FunctionRef<void(int, Frame)> on_frame) {
  std::array<char, PCAP_ERRBUF_SIZE> error = {};
  const std::unique_ptr<pcap_t, decltype(pcap.close)> file(
      pcap.open(stream.get(), PCAP_TSTAMP_PRECISION_NANO, error.data()), pcap.close);
  if (file == nullptr) return absl::InvalidArgumentError(error.data());
  FILE* const owned_by_file = stream.release();
  const int link_type = pcap.datalink(file.get());
  if (LinkOf(link_type) == Link::kOther) return UnknownLink(link_type);
  while (true) {
    pcap_pkthdr* header = nullptr;
    const u_char* data = nullptr;
    const int result = pcap.next(file.get(), &header, &data);
    if (result == PCAP_ERROR_BREAK) return absl::OkStatus();
    if (result != 1) {
      return std::feof(owned_by_file) != 0 ? absl::OutOfRangeError("truncated")
                                           : absl::DataLossError(pcap.error(file.get()));
    }
    on_frame(link_type, {.time = TimeOf(header->ts),
                         .bytes = std::as_bytes(std::span(data, header->caplen)),
                         .missing_bytes = header->len - std::min(header->len, header->caplen)});
  }
}

absl::Status ReadFrames(Input& input, absl::FunctionRef<void(int, Frame)> on_frame) {
  Stream stream = StreamOf(input);
  if (stream == nullptr) return absl::ResourceExhaustedError("out of memory");
  if (std::ungetc(std::getc(stream.get()), stream.get()) == kFirstByteOfPcapng) {
    return ReadPcapng(stream.get(), on_frame);
  }
  METAROCE_ASSIGN_OR_RETURN(const Libpcap pcap, LoadLibpcap());
  return ReadPcap(pcap, std::move(stream), on_frame);
}

}  // namespace

absl::Status ReadCapture(const std::string& path, absl::FunctionRef<void(const Frame&)> on_frame) {
  METAROCE_ASSIGN_OR_RETURN(const std::unique_ptr<Input> input, Input::Open(path));
  uint64_t frames = 0;
  uint64_t of_other_links = 0;
  int last_link_type = 0;
  absl::Status status = ReadFrames(*input, [&](int link_type, Frame frame) {
    frame.link = LinkOf(last_link_type = link_type);
    ++frames;
    if (frame.link == Link::kOther) ++of_other_links;
    on_frame(frame);
  });
  if (frames > 0 && of_other_links == frames) status = UnknownLink(last_link_type);

  const absl::string_view why = input->damage().empty() ? status.message() : input->damage();
  if (absl::IsInvalidArgument(status)) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot read ", path, " as pcap or pcapng: ", why));
  }
  if (absl::IsDataLoss(status) || !input->damage().empty()) {
    return absl::DataLossError(
        absl::StrCat("cannot read ", path, " from frame ", frames + 1, ": ", why));
  }
  if (absl::IsOutOfRange(status) || input->cut_short()) {
    return absl::DataLossError(absl::StrCat(path, " is cut short in frame ", frames + 1));
  }
  return status;
}

}  // namespace metaroce::check
