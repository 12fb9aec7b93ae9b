// The `metaroce` command. Each subcommand has a folder with its flags, its work and its output.

#include "bench/limit/command.h"
#include "bench/perf/command.h"
#include "lib/command/subcommand.h"
#include "tools/check/command.h"
#include "tools/demo/command.h"
#include "tools/devices/command.h"
#include "tools/keygen/command.h"
#include "tools/ping/command.h"
#include "tools/run/command.h"
#include "tools/sim/command.h"
#include "tools/stat/command.h"
#include "tools/validate/command.h"

int main(int argc, char** argv) {
  using namespace metaroce;
  return cli::Main(
      argc, argv,
      {demo::DemoCommand(), run::RunCommand(), validate::ValidateCommand(), bench::PerfCommand(),
       scenario::SimCommand(), bench::LimitCommand(), devices::DevicesCommand(),
       ping::PingCommand(), stat_tool::StatCommand(), stat_tool::DrainCommand(),
       stat_tool::RestoreCommand(), check::CheckCommand(), keygen::KeygenCommand()},
      METAROCE_VERSION);
}
