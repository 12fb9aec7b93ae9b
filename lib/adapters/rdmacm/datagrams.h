// Messages on UDP sockets, one to a datagram. With a key, the message and then its serial (8) go
// through crypto::SealDatagram(), once for each key, since the peer may have only one.
//
// A lookup under other keys, or none, is answered as a TCP connection is, with the ids of ours:
//
//   "MRKI" (4)  two key ids, or zeros (8)

#ifndef METAROCE_LIB_ADAPTERS_RDMACM_DATAGRAMS_H_
#define METAROCE_LIB_ADAPTERS_RDMACM_DATAGRAMS_H_

#include "absl/status/status.h"
#include "base/crypto/keys.h"
#include "base/net/socket_address.h"
#include "lib/adapters/rdmacm/message.h"
#include "lib/adapters/rdmacm/reactor.h"

namespace metaroce::cm {

// Returns 0 or an error.
int SendDatagram(const Socket& socket, const crypto::Keys& keys, const SocketAddress& to,
                 const Message& message);
void SendKeyIds(const Socket& socket, const crypto::Keys& keys, const SocketAddress& to);

// Returns 0 or an error: EKEYREJECTED for a message that is not under our keys, and EBADMSG for
// anything else. If that is the ids of keys that we lack, it sets `refusal`.
int ReceiveDatagram(const Socket& socket, const crypto::Keys& keys, Message& message,
                    SocketAddress& from, absl::Status* refusal = nullptr);

}  // namespace metaroce::cm

#endif  // METAROCE_LIB_ADAPTERS_RDMACM_DATAGRAMS_H_
