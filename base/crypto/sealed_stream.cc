#include "base/crypto/sealed_stream.h"

#include <sys/mman.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <new>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/big_endian.h"
#include "base/net/tcp.h"

namespace metaroce::crypto {
namespace {

constexpr std::string_view kSignatureAndVersion = "MRK\x01";
constexpr size_t kLengthBytes = 4;

using Greeting = std::array<char, 32>;

std::span<std::byte> BytesOf(std::span<char> text) { return std::as_writable_bytes(text); }

Greeting MakeGreeting(const Keys& keys) {
  Greeting greeting = keys.empty() ? Greeting() : SecureRandom<Greeting>();
  std::ranges::copy(kSignatureAndVersion, greeting.begin());
  BigEndianWriter out(&BytesOf(greeting)[kSignatureAndVersion.size()]);
  PutKeyIds(IdsOf(keys), out);
  return greeting;
}

std::vector<uint32_t> IdsIn(Greeting greeting) {
  BigEndianReader in(&BytesOf(greeting)[kSignatureAndVersion.size()]);
  return GetKeyIds(in);
}

std::array<std::byte, AesGcm::kNonceBytes> NonceOfRecord(uint64_t number) {
  std::array<std::byte, AesGcm::kNonceBytes> nonce = {};
  BigEndianWriter(&nonce[nonce.size() - sizeof(number)]).Put<uint64_t>(number);
  return nonce;
}

}  // namespace

struct SealedStream::Progress {
  Greeting ours = {};
  Greeting theirs = {};
  bool has_sent_ours = false;
  bool has_theirs = false;
  std::atomic<uint64_t> sent = 0;
  uint64_t received = 0;
};

SealedStream::SealedStream(Keys keys, Role role, size_t most_bytes)
    : keys_(std::move(keys)), role_(role), most_bytes_(most_bytes) {
  void* const memory =
      mmap(nullptr, sizeof(Progress), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return;
  progress_.reset(new (memory) Progress{.ours = MakeGreeting(keys_)},
                  [](Progress* progress) { munmap(progress, sizeof(Progress)); });
}

int SealedStream::Greet(const UniqueFd& socket) {
  if (fault_ != Fault::kNone) return kRefused;
  if (sending_ != nullptr) return 0;
  if (progress_ == nullptr) return ENOMEM;
  // A new connection has room for it, and a failure shows as we read.
  if (!std::exchange(progress_->has_sent_ours, true)) {
    send(socket.get(), progress_->ours.data(), progress_->ours.size(), MSG_NOSIGNAL);
  }
  const int error = progress_->has_theirs ? 0 : ReadGreeting(socket);
  return error != 0 ? error : DeriveKeys();
}

int SealedStream::ReadGreeting(const UniqueFd& socket) {
  const int error = metaroce::ReceiveUpTo(socket, sizeof(Greeting), inbox_);
  // Another protocol may send less than a greeting.
  const std::string_view start = std::string_view(inbox_).substr(0, kSignatureAndVersion.size());
  if (!kSignatureAndVersion.starts_with(start)) {
    return Refuse(start.starts_with(kSignature) ? Fault::kOtherVersion : Fault::kNoGreeting);
  }
  if (error != 0) return error;
  std::ranges::copy(std::exchange(inbox_, {}), progress_->theirs.begin());
  progress_->has_theirs = true;
  return 0;
}

int SealedStream::DeriveKeys() {
  const bool client = role_ == Role::kClient;
  const Greeting& clients = client ? progress_->ours : progress_->theirs;
  const Greeting& servers = client ? progress_->theirs : progress_->ours;
  const std::vector<uint32_t> offered = IdsIn(clients);
  const auto common = std::ranges::find_first_of(offered, IdsIn(servers));
  if (common == offered.end()) return Refuse(Fault::kOtherKeys);

  const MasterKey& key = *FindKey(keys_, *common);
  std::string both(clients.begin(), clients.end());
  both.append(servers.begin(), servers.end());
  sending_ = AesGcm::Make(key.Derive("metaroce stream from the client", both));
  receiving_ = AesGcm::Make(key.Derive("metaroce stream from the server", both));
  if (!client) std::swap(sending_, receiving_);
  return 0;
}

std::string SealedStream::Seal(std::string_view message) {
  std::string record(kLengthBytes + message.size() + AesGcm::kTagBytes, '\0');
  const std::span<std::byte> bytes = BytesOf(record);
  BigEndianWriter(bytes.data()).Put<uint32_t>(record.size() - kLengthBytes);
  sending_->Seal(NonceOfRecord(progress_->sent++), bytes.first(kLengthBytes),
                 std::as_bytes(std::span(message)), &bytes[kLengthBytes]);
  return record;
}

int SealedStream::ReceiveUpTo(const UniqueFd& socket, size_t size, std::string& buffer) {
  if (const int error = Greet(socket)) return error;
  while (buffer.size() < size) {
    if (const int error = metaroce::ReceiveUpTo(socket, kLengthBytes, inbox_)) return error;
    const size_t length = BigEndianReader(BytesOf(inbox_).data()).Get<uint32_t>();
    if (length < AesGcm::kTagBytes || length > most_bytes_ + AesGcm::kTagBytes) {
      return Refuse(Fault::kForged);
    }
    if (const int error = metaroce::ReceiveUpTo(socket, kLengthBytes + length, inbox_)) {
      return error;
    }
    std::string record = std::exchange(inbox_, {});
    const std::span<std::byte> bytes = BytesOf(record);
    if (!receiving_->Open(NonceOfRecord(progress_->received), bytes.first(kLengthBytes),
                          bytes.subspan(kLengthBytes))) {
      return Refuse(Fault::kForged);
    }
    ++progress_->received;
    buffer.append(record, kLengthBytes, length - AesGcm::kTagBytes);
  }
  return 0;
}

int SealedStream::Refuse(Fault fault) {
  fault_ = fault;
  return kRefused;
}

absl::Status SealedStream::Refusal(std::string_view peer) const {
  if (fault_ == Fault::kOtherKeys) return MatchKeyIds(peer, IdsIn(progress_->theirs), IdsOf(keys_));
  std::string what = " sent something that fails authentication under our key";
  if (fault_ == Fault::kOtherVersion) {
    what = " uses its key in another way; run the same release at both ends";
  } else if (fault_ == Fault::kNoGreeting) {
    what = absl::StrCat(" likely has no key, and this end has one; ", kShareTheKey,
                        ", and check the host and the port");
  }
  return absl::PermissionDeniedError(std::string(peer) + what);
}

void SealedStream::GreetWithoutKey(const UniqueFd& socket) {
  const Greeting greeting = MakeGreeting({});
  send(socket.get(), greeting.data(), greeting.size(), MSG_NOSIGNAL);
}

absl::Status SealedStream::RefusalWithoutKey(std::string_view peer) {
  return absl::PermissionDeniedError(
      absl::StrCat(std::string(peer), " has a key, and this end has none; ", kShareTheKey));
}

}  // namespace metaroce::crypto
