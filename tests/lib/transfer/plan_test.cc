#include "lib/transfer/plan.h"

#include <map>

#include "base/random.h"
#include "fixture.h"

namespace metaroce::transfer::internal {
namespace {

using Blocks = std::vector<Block>;

Blocks RandomBlocks(Random& random) {
  Blocks blocks(random.Below(4));
  for (Block& block : blocks) block = {random.Below(24), random.Below(24), random.Below(8)};
  return blocks;
}

// For each byte of the destination, the byte of the source that goes there; nothing if two do.
std::optional<std::map<uint64_t, uint64_t>> Moves(Direction direction, const Blocks& blocks) {
  std::map<uint64_t, uint64_t> moves;
  for (const Block& block : blocks) {
    for (uint64_t i = 0; i < block.size; ++i) {
      std::pair move(block.remote + i, block.local + i);
      if (direction == Direction::kRead) std::swap(move.first, move.second);
      if (moves.insert(move).first->second != move.second) return std::nullopt;
    }
  }
  return moves;
}

bool Share(const Blocks& a, const Blocks& b, uint64_t Block::* side) {
  for (const Block& one : a) {
    for (const Block& other : b) {
      if (std::max(one.*side, other.*side) <
          std::min(one.*side + one.size, other.*side + other.size))
        return true;
    }
  }
  return false;
}

TEST(TransferPlan, MovesWhatTheBlocksSayOrRefusesThemAsAmbiguous) {
  Bytes memory(32);
  Random random(1);
  for (int round = 0; round < 20000; ++round) {
    const Direction direction = random.Chance(0.5) ? Direction::kRead : Direction::kWrite;
    const Blocks blocks = RandomBlocks(random);
    const absl::StatusOr<Plan> plan = Plan::Make(direction, memory, blocks);
    ASSERT_EQ(plan.ok() ? Moves(direction, plan->blocks()) : std::nullopt,
              Moves(direction, blocks));
    ASSERT_EQ(plan.ok(), Moves(direction, blocks).has_value()) << round;
  }
}

TEST(TransferPlan, ConflictsJustWhenOneChangesBytesThatTheOtherTouches) {
  Bytes memory(32);
  Random random(2);
  for (int round = 0; round < 20000; ++round) {
    const Blocks a = RandomBlocks(random);
    const Blocks b = RandomBlocks(random);
    const bool a_reads = random.Chance(0.5);
    const bool b_reads = random.Chance(0.5);
    const bool same_buffer = random.Chance(0.5);
    const auto first = Plan::Make(a_reads ? Direction::kRead : Direction::kWrite, memory, a);
    const auto second = Plan::Make(b_reads ? Direction::kRead : Direction::kWrite, memory, b);
    if (!first.ok() || !second.ok()) continue;
    ASSERT_EQ(first->ConflictsWith(*second, same_buffer),
              (same_buffer && !(a_reads && b_reads) && Share(a, b, &Block::remote)) ||
                  ((a_reads || b_reads) && Share(a, b, &Block::local)))
        << round;
  }
}

TEST(TransferPlan, JoinsBlocksThatContinueEachOther) {
  Bytes memory(32);
  const Blocks blocks = {{0, 100, 8}, {8, 108, 8}, {16, 200, 0}, {16, 116, 4}, {20, 0, 4}};
  const Plan plan = Plan::Make(Direction::kWrite, memory, blocks).value();
  ASSERT_EQ(plan.blocks().size(), 2U);
  EXPECT_EQ(plan.blocks()[0].size, 20U);
  EXPECT_EQ(plan.bytes(), 24U);
}

TEST(TransferPlan, RefusesSumsThatWrapAround) {
  Bytes memory(32);
  for (const Block block :
       {Block{UINT64_MAX, 0, 2}, Block{2, 0, UINT64_MAX}, Block{0, UINT64_MAX, 2}}) {
    EXPECT_THAT(Plan::Make(Direction::kWrite, memory, Blocks{block}).status(),
                IsError(StatusCode::kOutOfRange, "block 0"));
  }
}

}  // namespace
}  // namespace metaroce::transfer::internal
