#ifndef METAROCE_TESTS_SIMULATION_DICE_H_
#define METAROCE_TESTS_SIMULATION_DICE_H_

#include <bit>
#include <cstdint>
#include <initializer_list>

#include "base/random.h"
#include "metaroce/time.h"

namespace metaroce::simulation {

// Compilers differ in the order in which they evaluate arguments and operands. So that a seed
// replays anywhere, draw at most one random number in an expression, except within braces.
class Dice : public Random {
 public:
  using Random::Random;

  // All ranges include both ends.
  uint64_t Between(uint64_t least, uint64_t most) { return least + Below(most - least + 1); }

  // Each order of magnitude is about as likely as any other.
  uint64_t Spread(uint64_t least, uint64_t most) {
    const uint64_t span = most - least;
    return least + Between(0, span >> Below(std::bit_width(span | 1)));
  }
  Duration Spread(Duration least, Duration most) {
    return Duration(Spread(least.count(), most.count()));
  }

  template <typename T>
  T OneOf(std::initializer_list<T> choices) {
    return choices.begin()[Below(choices.size())];
  }
};

}  // namespace metaroce::simulation

#endif  // METAROCE_TESTS_SIMULATION_DICE_H_
