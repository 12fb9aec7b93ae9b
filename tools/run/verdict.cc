#include "tools/run/verdict.h"

#include <filesystem>
#include <system_error>

namespace metaroce::run {
namespace {

using sysfs::Mark;

bool MovedData(const sysfs::RunDirectory& run) {
  if (run.Has(Mark::kData)) return true;
  // A device that was never closed leaves its socket, and may not have counted its first packets.
  std::error_code error;
  return run.Has(Mark::kPosted) && !std::filesystem::is_empty(run.Devices().view(), error);
}

}  // namespace

Verdict Judge(const sysfs::RunDirectory& run) {
  run.Ask(sysfs::Request::kCount);
  const bool opened = run.Has(Mark::kOpened);
  Verdict verdict = {.peer_absent = run.Has(Mark::kPeerAbsent),
                     .silent = opened && !run.Has(Mark::kReceived)};
  if (MovedData(run)) return verdict;
  verdict.only_asked =
      (opened || run.Has(Mark::kLooked)) && !run.Has(Mark::kPrepared) && !run.Has(Mark::kTcp);
  verdict.no_traffic =
      opened ? "the program opened metaroce0 but sent and received no data, so nothing went over "
               "MetaRoCE. It may have stopped early, or chosen TCP or shared memory."
             : "the program never opened metaroce0, so nothing went over MetaRoCE. It may have "
               "needed no device, stopped early, chosen another transport, been linked statically, "
               "changed its user, or lost its environment through sudo, ssh or setuid.";
  return verdict;
}

void PassOnMarks(const sysfs::RunDirectory& inner, const sysfs::RunDirectory& outer) {
  for (int i = 0; i < static_cast<int>(Mark::kCount); ++i) {
    if (const auto mark = static_cast<Mark>(i); inner.Has(mark)) outer.Leave(mark);
  }
  if (MovedData(inner)) outer.Leave(Mark::kData);
}

}  // namespace metaroce::run
