#ifndef METAROCE_LIB_ADAPTERS_VERBS_LOOPBACK_PEER_H_
#define METAROCE_LIB_ADAPTERS_VERBS_LOOPBACK_PEER_H_

#include "lib/adapters/verbs/context.h"
#include "metaroce/datagram_queue_pair.h"

namespace metaroce::verbs {

// Two hosts without planes give each other the GID 127.0.0.1. This logs, once for a context, that
// the peer is not on our loopback. The QP may still connect, as on a NIC. An end that posts no
// request, or only datagrams, would otherwise never hear of the mistake.
void ExplainAbsentLoopbackPeer(Context& context, const Destination& peer);

}  // namespace metaroce::verbs

#endif  // METAROCE_LIB_ADAPTERS_VERBS_LOOPBACK_PEER_H_
