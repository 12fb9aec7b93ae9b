// What a context says of itself when it opens and closes: in the log, and in METAROCE_REPORT.

#ifndef METAROCE_LIB_ADAPTERS_VERBS_REPORT_H_
#define METAROCE_LIB_ADAPTERS_VERBS_REPORT_H_

#include "lib/adapters/verbs/context.h"

namespace metaroce::verbs {

void ReportOpen(Context& context);
// Only the first call for a context does anything.
void ReportClose(Context& context);

}  // namespace metaroce::verbs

#endif  // METAROCE_LIB_ADAPTERS_VERBS_REPORT_H_
