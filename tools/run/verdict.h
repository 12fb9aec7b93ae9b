// Whether a program that has ended used the device, from the marks that its processes left.

#ifndef METAROCE_TOOLS_RUN_VERDICT_H_
#define METAROCE_TOOLS_RUN_VERDICT_H_

#include <string>

#include "lib/adapters/sysfs/run_directory.h"

namespace metaroce::run {

struct Verdict {
  // Why nothing went over MetaRoCE, or "" if something did.
  std::string no_traffic = {};
  // It only listed or queried devices, which is no cause for a warning.
  bool only_asked = false;
  bool peer_absent = false;  // As a device has told the user.
  // A device was opened, and no packet reached any.
  bool silent = false;
};

Verdict Judge(const sysfs::RunDirectory& run);

// For a run within another, as in `metaroce run -- mpirun metaroce run -- PROGRAM`.
void PassOnMarks(const sysfs::RunDirectory& inner, const sysfs::RunDirectory& outer);

}  // namespace metaroce::run

#endif  // METAROCE_TOOLS_RUN_VERDICT_H_
