// Authenticates and encrypts the messages of a TCP connection, with the keys of a key file.
//
// Each end first sends a greeting, and then records. In network order:
//
//   greeting:  "MRK" (3)  version (1)  two key ids, or one and 0 (8)  random (20)
//   record:    length of the rest (4)  one encrypted message  tag (16)
//
// The ends take the first of the client's keys that both have. From it and both greetings they
// derive a key for each direction, so a recording is of no use in another connection. A record's
// nonce is its number, so none can be left out, repeated or moved.

#ifndef METAROCE_BASE_CRYPTO_SEALED_STREAM_H_
#define METAROCE_BASE_CRYPTO_SEALED_STREAM_H_

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "base/crypto/keys.h"
#include "base/unique_fd.h"

namespace metaroce::crypto {

// No call waits. Those that return an int give 0, EAGAIN to be called again once the socket is
// readable, kRefused, or an error of ReceiveUpTo().
class SealedStream {
 public:
  enum class Role : uint8_t { kClient, kServer };
  static constexpr std::string_view kSignature = "MRK";
  // The peer does not have our key, or a byte was changed on the way. Refusal() says more.
  static constexpr int kRefused = EKEYREJECTED;

  // `keys` is not empty. No message is longer than `most_bytes`.
  SealedStream(Keys keys, Role role, size_t most_bytes);

  // Sends our greeting if it has yet to, and reads the peer's. The socket must be connected.
  int Greet(const UniqueFd& socket);
  bool has_greeted() const { return sending_ != nullptr; }
  // The record to send, once Greet() has returned 0. It must be sent, or else the stream ended.
  std::string Seal(std::string_view message);
  // As ReceiveUpTo(), which it calls Greet() for. It adds whole messages, and so may add more.
  int ReceiveUpTo(const UniqueFd& socket, size_t size, std::string& buffer);

  // After kRefused: whether the peer began with neither a greeting nor `signature`, as a health
  // check may.
  bool IsForeign(std::string_view signature) const {
    return fault_ == Fault::kNoGreeting && !inbox_.starts_with(signature);
  }
  // The PermissionDenied that kRefused stands for.
  absl::Status Refusal(std::string_view peer) const;

  // For an end that has no key, and has received kSignature: it tells the peer, and its own user.
  static void GreetWithoutKey(const UniqueFd& socket);
  static absl::Status RefusalWithoutKey(std::string_view peer);

 private:
  struct Progress;
  enum class Fault : uint8_t { kNone, kNoGreeting, kOtherVersion, kOtherKeys, kForged };

  int ReadGreeting(const UniqueFd& socket);
  int DeriveKeys();
  int Refuse(Fault fault);

  Keys keys_;
  Role role_;
  size_t most_bytes_;
  // A forked child shares it, as it does the socket, so that the two never use one nonce. Null if
  // there was no memory.
  std::shared_ptr<Progress> progress_;
  std::unique_ptr<AesGcm> sending_;
  std::unique_ptr<AesGcm> receiving_;
  std::string inbox_;  // The start of the greeting or the next record.
  Fault fault_ = Fault::kNone;
};

}  // namespace metaroce::crypto

#endif  // METAROCE_BASE_CRYPTO_SEALED_STREAM_H_
