// The `metaroce` command. Each subcommand has a folder with its flags, its work and its output.

#include "lib/command/commands.h"
#include "tools/check/command.h"

int main(int argc, char** argv) {
  using namespace metaroce;
  return cli::Main(argc, argv,
                   {demo::DemoCommand(), run::RunCommand(), validate::ValidateCommand(),
                    bench::PerfCommand(), scenario::SimCommand(), bench::LimitCommand(),
                    devices::DevicesCommand(), ping::PingCommand(), stat_tool::StatCommand(),
                    stat_tool::DrainCommand(), stat_tool::RestoreCommand(), check::CheckCommand()},
                   METAROCE_VERSION);
}
