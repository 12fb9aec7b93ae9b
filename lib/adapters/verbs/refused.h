#ifndef METAROCE_LIB_ADAPTERS_VERBS_REFUSED_H_
#define METAROCE_LIB_ADAPTERS_VERBS_REFUSED_H_

namespace metaroce::verbs {

// Logs that the call `name` is refused. Sets errno to EOPNOTSUPP, and returns that.
int Lack(const char* name, const char* why = "the device does not support it");

}  // namespace metaroce::verbs

#endif  // METAROCE_LIB_ADAPTERS_VERBS_REFUSED_H_
