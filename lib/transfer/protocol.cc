#include "lib/transfer/protocol.h"

#include <array>
#include <utility>

#include "base/big_endian.h"

namespace metaroce::transfer::internal {
namespace {

class FieldWriter {
 public:
  void Put(uint64_t number) {
    std::array<char, sizeof(number)> bytes = {};
    BigEndianWriter(reinterpret_cast<std::byte*>(bytes.data())).Put<uint64_t>(number);
    out_.append(bytes.data(), bytes.size());
  }
  void Put(const std::string& text) {
    Put(text.size());
    out_ += text;
  }
  void Put(const Address& address) { Put(address.Serialize()); }
  void Put(const std::vector<BufferInfo>& buffers) {
    Put(buffers.size());
    for (const BufferInfo& buffer : buffers) {
      Put(buffer.name);
      Put(buffer.size);
      Put(buffer.writable);
    }
  }

  std::string Take() { return std::move(out_); }

 private:
  std::string out_{kProtocolSignature};
};

class FieldReader {
 public:
  explicit FieldReader(std::string_view in) : in_(in) {}

  bool Get(uint64_t& number) {
    if (in_.size() < sizeof(number)) return false;
    number = BigEndianReader(reinterpret_cast<const std::byte*>(in_.data())).Get<uint64_t>();
    in_.remove_prefix(sizeof(number));
    return true;
  }
  bool Get(std::string& text) {
    uint64_t size = 0;
    if (!Get(size) || size > in_.size()) return false;
    text = in_.substr(0, size);
    in_.remove_prefix(size);
    return true;
  }
  bool Get(Address& address) {
    std::string bytes;
    if (!Get(bytes)) return false;
    const absl::StatusOr<Address> parsed = Address::Parse(bytes);
    if (parsed.ok()) address = *parsed;
    return parsed.ok();
  }
  bool Get(std::vector<BufferInfo>& buffers) {
    uint64_t count = 0;
    if (!Get(count)) return false;
    for (; count > 0; --count) {
      BufferInfo& buffer = buffers.emplace_back();
      uint64_t writable = 0;
      if (!Get(buffer.name) || !Get(buffer.size) || !Get(writable)) return false;
      buffer.writable = writable != 0;
    }
    return true;
  }

 private:
  std::string_view in_;
};

template <size_t Index = 0>
bool ChooseKind(uint64_t kind, Control& message) {
  if constexpr (Index == std::variant_size_v<Control>) {
    return false;
  } else {
    if (kind != Index) return ChooseKind<Index + 1>(kind, message);
    message.emplace<Index>();
    return true;
  }
}

}  // namespace

std::string Encode(Control message) {
  FieldWriter out;
  out.Put(message.index());
  const auto put = [&](auto&... fields) { (out.Put(fields), ...); };
  std::visit([&](auto& kind) { std::apply(put, kind.fields()); }, message);
  return out.Take();
}

absl::StatusOr<Control> Decode(std::string_view bytes) {
  if (!bytes.starts_with(kProtocolSignature)) {
    const bool ours =
        bytes.size() >= kProtocolSignature.size() &&
        bytes.starts_with(kProtocolSignature.substr(0, kProtocolSignature.size() - 1));
    return absl::InvalidArgumentError(
        ours ? "it is of another version; run the same release at both ends"
             : "it does not come from an endpoint");
  }
  FieldReader in(bytes.substr(kProtocolSignature.size()));
  uint64_t index = 0;
  Control message;
  const auto get = [&](auto&... fields) { return (in.Get(fields) && ...); };
  if (!in.Get(index) || !ChooseKind(index, message) ||
      !std::visit([&](auto& kind) { return std::apply(get, kind.fields()); }, message)) {
    return absl::InvalidArgumentError("it is damaged or cut short");
  }
  return message;
}

}  // namespace metaroce::transfer::internal
