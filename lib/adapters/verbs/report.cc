#include "lib/adapters/verbs/context.h"

#include <fcntl.h>
#include <unistd.h>

#include <cinttypes>
#include <cstdlib>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/process/errors.h"
#include "base/unique_fd.h"

namespace metaroce::verbs {
namespace {

// Goes before each item of a JSON list or object.
const char* Comma(const std::string& so_far) { return so_far.empty() ? "" : ","; }

// One write, so that the lines of processes do not mix.
void Append(const Context& context, const char* event, const std::string& members) {
  if (context.report_path.empty()) return;
  const char* path = context.report_path.c_str();
  const std::string line =
      absl::StrCat(R"({"event":")", event, R"(","pid":)", getpid(), ",", members, "}\n");
  const UniqueFd file(open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666));
  if (!file.valid() || write(file.get(), line.data(), line.size()) < 0) {
    Log(LogLevel::kError, "cannot write to METAROCE_REPORT, %s: %s", path,
        DescribeErrno(errno).c_str());
  }
}

}  // namespace

void ReportOpen(Context& context) {
  if (const char* path = std::getenv("METAROCE_REPORT")) context.report_path = path;
  const std::string planes =
      absl::StrCat("\"", absl::StrJoin(context.core->planes(), R"(",")"), "\"");
  Log(LogLevel::kInfo, "opened %s on %s", context.context.device->name, planes.c_str());
  context.run.Start(context.context, *context.core);
  Append(context, "open", absl::StrCat(R"("planes":[)", planes, "]"));
}

void ReportClose(Context& context) {
  context.run.Stop();
  ReportCounters(context);
}

void ReportCounters(Context& context) {
  if (context.report_path.empty() && !Logs(LogLevel::kInfo)) return;
  if (context.reported_close.exchange(true)) return;
  const Counters counters = context.core->counters();
  Log(LogLevel::kInfo, "closing %s: %" PRIu64 " data packets sent, %" PRIu64 " of them again",
      context.context.device->name, counters.data_packets_sent, counters.retransmissions);
  if (counters.datagrams_dropped > 0) {
    Log(LogLevel::kInfo, "%" PRIu64 " UD or UC messages found no receive, or had the wrong Q_Key",
        counters.datagrams_dropped);
  }

  std::string totals;
  for (const CounterInfo& counter : DescribeCounters()) {
    absl::StrAppend(&totals, Comma(totals), "\"", std::string(counter.name),
                    "\":", counters.*counter.member);
  }
  std::string planes;
  const std::vector<std::string> names = context.core->planes();
  for (size_t i = 0; i < names.size(); ++i) {
    const PlaneCounters& plane = counters.planes[i];
    Log(LogLevel::kInfo, "plane %zu (%s) sent %" PRIu64 " bytes and received %" PRIu64, i,
        names[i].c_str(), plane.bytes_sent, plane.bytes_received);
    absl::StrAppend(&planes, Comma(planes), R"({"address":")", names[i], R"(","packets_sent":)",
                    plane.packets_sent, R"(,"bytes_sent":)", plane.bytes_sent,
                    R"(,"packets_received":)", plane.packets_received, R"(,"bytes_received":)",
                    plane.bytes_received, "}");
  }
  Append(context, "close",
         absl::StrCat(R"("counters":{)", totals, R"(},"planes":[)", planes, "]",
                      context.explained_loopback ? R"(,"peer_absent":true)" : ""));
}

}  // namespace metaroce::verbs
