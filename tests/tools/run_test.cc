// `metaroce run` itself, mostly with a shell as the program. tests/programs has the verbs programs.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "command.h"
#include "tests/support/process.h"

namespace metaroce::cli {
namespace {

namespace fs = std::filesystem;

using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

constexpr const char* kWarning = "metaroce: warning: the program never opened metaroce0";
// Says its process id, and then stays for longer than any test.
constexpr const char* kSleeper = "echo pid $$; exec sleep 300";

Command Shell(const std::string& flags, const std::string& script, const Launch& launch = {}) {
  return Command(Words("run " + flags + " -- sh -c", {script}), launch);
}

std::string DropIns() {
  return fs::canonical(METAROCE_COMMAND).parent_path().parent_path() / "lib/metaroce";
}

TEST(RunTest, PassesArgumentsUntouched) {
  const Output output =
      Command(Words("run -- printf [%s] --help -- --planes", {"a b", ""})).Finish();
  EXPECT_EQ(output.status, 0);
  EXPECT_EQ(output.out, "[--help][--][--planes][a b][]");
}

TEST(RunTest, PutsTheDropInsFirstOnThePathAndPreloadsThemLast) {
  const Launch launch = {.variables = {"LD_LIBRARY_PATH=/theirs", "LD_PRELOAD=libm.so.6"}};
  const std::string script = "echo $LD_LIBRARY_PATH $LD_PRELOAD";
  const std::string ours = DropIns();
  EXPECT_EQ(Shell("", script, launch).Finish().out,
            absl::StrCat(ours, ":/theirs libm.so.6:", ours, "/libibverbs.so.1:", ours,
                         "/librdmacm.so.1:", ours, "/libsysfs-view.so\n"));
  EXPECT_EQ(Shell("--no-preload", script, launch).Finish().out, ours + ":/theirs libm.so.6\n");
}

TEST(RunTest, AddsNoEmptyEntryToThePath) {
  EXPECT_EQ(Shell("", "echo $LD_LIBRARY_PATH", {.variables = {"LD_LIBRARY_PATH="}}).Finish().out,
            DropIns() + "\n");
}

TEST(RunTest, LoadsTheDropInsFromADirectoryThatTheLoaderCannotSpell) {
  const TemporaryDirectory directory;
  const fs::path root = directory.path() + "/a b:c";
  const Launch launch = {.program = root / "bin/metaroce"};
  fs::create_directories(root / "bin");
  fs::copy_file(METAROCE_COMMAND, launch.program);
  ExpectOneLineError(RunCommand("run -- true", launch),
                     "lib/metaroce/libibverbs.so.1; do ./run build");

  fs::create_directory_symlink(fs::path(DropIns()).parent_path(), root / "lib");
  const Output output = RunCommand("run -- cat /proc/self/maps", launch);
  EXPECT_THAT(output.out, HasSubstr(DropIns() + "/libibverbs.so.1"));
  EXPECT_THAT(output.out, HasSubstr(DropIns() + "/librdmacm.so.1"));
}

// A program may load a newer one later, which it could not once ours had the name.
TEST(RunTest, PreloadsNoOpenSsl) {
  const Output output = RunCommand("run -- cat /proc/self/maps");
  EXPECT_THAT(output.out, HasSubstr("/libibverbs.so.1"));
  EXPECT_THAT(output.out, testing::Not(HasSubstr("libcrypto")));
}

TEST(RunTest, NamesTheKeyFileSoThatAProgramMayChangeItsDirectory) {
  const TemporaryDirectory directory;
  const std::string script = R"(cd "$1" && "$0" keygen k && "$0" run --set psp_key_file=k -- env)";
  const Output output =
      Command({"-c", script, METAROCE_COMMAND, directory.path()}, {.program = "/bin/sh"}).Finish();
  EXPECT_THAT(output.out, HasSubstr("\nMETAROCE_PSP_KEY_FILE=" + directory.path() + "/k\n"));
}

TEST(RunTest, FlagsBecomeVariablesAndWinOverThem) {
  const Output output =
      Shell("--planes 4 --faults loss=0.01 --set min_rto=1ms --set MIN_RTO=2ms",
            "echo $METAROCE_PLANES $METAROCE_FAULTS $METAROCE_MIN_RTO $METAROCE_MTU",
            {.variables = {"METAROCE_PLANES=2", "METAROCE_MTU=1024"}})
          .Finish();
  EXPECT_EQ(output.out, "4 loss=0.01 2ms 1024\n") << output.err;
}

TEST(RunTest, SteersMpiToTheInterfaceOfTheFirstPlane) {
  const std::string script = "echo $OMPI_MCA_pml $OMPI_MCA_mtl $FI_PROVIDER $FI_VERBS_IFACE";
  for (const char* planes : {"--planes lo", "--planes 127.0.0.1,127.0.0.2"}) {
    const Output output = Shell(planes, script).Finish();
    EXPECT_EQ(output.out, "ucx,cm ofi verbs lo\n") << planes;
    EXPECT_THAT(output.err, Not(HasSubstr("unset it")));
  }
}

TEST(RunTest, KeepsTheUsersMpiVariablesAndWarnsOfThoseThatLeadAroundUs) {
  const auto run = [](const std::string& variable) {
    return Shell("--planes lo", "echo $OMPI_MCA_pml $OMPI_MCA_btl $FI_VERBS_IFACE",
                 {.variables = {variable}})
        .Finish();
  };
  const Output harmless = run("FI_VERBS_IFACE=eth7");
  EXPECT_EQ(harmless.out, "ucx,cm self eth7\n");
  EXPECT_THAT(harmless.err, Not(HasSubstr("unset it")));

  const Output partial = run("OMPI_MCA_btl=self,tcp");
  EXPECT_EQ(partial.out, "ucx,cm self,tcp lo\n");
  EXPECT_THAT(partial.err, HasSubstr("warning: with OMPI_MCA_btl=self,tcp, traffic"));

  const Output whole = run("OMPI_MCA_pml=ob1");
  EXPECT_EQ(whole.out, "ob1 lo\n");
  EXPECT_THAT(whole.err, HasSubstr("warning: with OMPI_MCA_pml=ob1, traffic"));
}

TEST(RunTest, KeepsUcxOffTcpUnlessTheUserLetsItIn) {
  EXPECT_EQ(Shell("", "echo $UCX_TLS").Finish().out, "^tcp,sm\n");
  const std::string listeners = "echo $UCX_SOCKADDR_TLS_PRIORITY";
  EXPECT_EQ(Shell("", listeners).Finish().out, "rdmacm\n");
  EXPECT_EQ(Shell("", listeners, {.variables = {"UCX_TLS=tcp"}}).Finish().out, "tcp\n");
  for (const auto& [list, warns] : {std::pair<std::string, bool>{"rc,self", false},
                                    {"^sm,tcp", false},
                                    {"rc,tcp", true},
                                    {"^sm", true},
                                    {"all", true}}) {
    const Output output = Shell("", "echo $UCX_TLS", {.variables = {"UCX_TLS=" + list}}).Finish();
    EXPECT_EQ(output.out, list + "\n");
    EXPECT_EQ(output.err.find("warning: with UCX_TLS") != std::string::npos, warns) << list;
  }
}

TEST(RunTest, MakesPathsAbsoluteForAProgramThatChangesDirectory) {
  const TemporaryDirectory directory;
  const std::string& here = directory.path();
  std::ofstream(here + "/site.toml") << "mtu = 1024\n";
  const Output output =
      Command({"-C", here, METAROCE_COMMAND, "run", "--config", "site.toml", "--report", "out",
               "--", "printenv", "METAROCE_CONFIG", "METAROCE_REPORT"},
              {.program = "/usr/bin/env"})
          .Finish();
  EXPECT_EQ(output.out, absl::StrCat(here, "/site.toml\n", here, "/out\n")) << output.err;
}

TEST(RunTest, RefusesMistakesBeforeTheProgramStarts) {
  for (const auto& [arguments, error] : {
           std::pair{"", "name a program after --"},
           {"--", "name a program after --"},
           {"echo started", "put -- before the program"},
           {"--plains 4 -- echo started", "unknown flag \"--plains\""},
           {"--planes a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,q -- echo started", "planes"},
           {"--faults loss=2 -- echo started", "loss"},
           {"--set mtu -- echo started", "NAME=VALUE"},
           {"--set min_rot=1ms -- echo started", "did you mean min_rto"},
           {"--config /nonexistent/site.toml -- echo started", "/nonexistent/site.toml"},
           {"--report /nonexistent/out -- echo started", "cannot write the report"},
       }) {
    SCOPED_TRACE(arguments);
    const Output output = RunCommand(absl::StrCat("run ", arguments));
    ExpectOneLineError(output, error);
    EXPECT_THAT(output.out, IsEmpty());
  }
  ExpectOneLineError(RunCommand("run -- true", {.variables = {"METAROCE_MTU=1500"}}),
                     "METAROCE_MTU");
}

TEST(RunTest, FailsAsAShellDoesForAProgramThatCannotStart) {
  const Output missing = RunCommand("run -- no-such-program");
  EXPECT_EQ(missing.status, 127);
  EXPECT_THAT(missing.err, HasSubstr("cannot run \"no-such-program\""));
  EXPECT_THAT(missing.err, Not(HasSubstr(kWarning)));
  EXPECT_EQ(RunCommand("run -- /dev/null").status, 126);
}

TEST(RunTest, TakesAnotherDirectoryIfTheTemporaryOneIsNotWritable) {
  const Output output =
      Shell("", "cat /sys/class/infiniband/metaroce0/node_type", {.variables = {"TMPDIR=/proc"}})
          .Finish();
  EXPECT_EQ(output.out, "1: CA\n");
  EXPECT_THAT(output.err, IsEmpty());
}

TEST(RunTest, ExitsWithTheProgramsStatus) { EXPECT_EQ(Shell("", "exit 42").Finish().status, 42); }

TEST(RunTest, PassesOnSignalsForTheProgramToHandle) {
  for (const int signal : {SIGTERM, SIGUSR1, SIGALRM}) {
    Command run = Shell(
        "", absl::StrCat("trap 'exit 7' ", signal, "; echo ready; while sleep 0.01; do :; done"));
    run.AwaitLine("ready");
    kill(run.pid(), signal);
    EXPECT_EQ(run.Finish().status, 7) << signal;
  }
}

TEST(RunTest, DiesOfTheProgramsSignalAndLeavesNoFile) {
  const TemporaryDirectory directory;
  Command run = Shell("", kSleeper, {.variables = {"TMPDIR=" + directory.path()}});
  run.AwaitLine("pid ");
  EXPECT_FALSE(fs::is_empty(directory.path()));
  kill(run.pid(), SIGTERM);
  siginfo_t end = {};
  ASSERT_EQ(waitid(P_PID, run.pid(), &end, WEXITED | WNOWAIT), 0);
  EXPECT_EQ(end.si_code, CLD_KILLED);
  EXPECT_EQ(end.si_status, SIGTERM);
  EXPECT_TRUE(fs::is_empty(directory.path()));
}

TEST(RunTest, TakesTheProgramAlongWhenKilledAndLeavesNoFile) {
  const TemporaryDirectory directory;
  // The orphan then comes to us.
  ASSERT_EQ(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
  Command run = Shell("", kSleeper, {.variables = {"TMPDIR=" + directory.path()}});
  const pid_t program = std::stoi(run.AwaitLine("pid "));
  kill(run.pid(), SIGKILL);
  run.Finish();
  int status = 0;
  ASSERT_EQ(waitpid(program, &status, 0), program);
  EXPECT_EQ(WTERMSIG(status), SIGKILL);
  EXPECT_TRUE(Eventually([&] { return fs::is_empty(directory.path()); }));
}

TEST(RunTest, StopsAndContinuesWithTheProgram) {
  // An orphaned process group, as the test's may be, does not stop.
  Command run = Shell("", kSleeper, {.job = true});
  const pid_t program = std::stoi(run.AwaitLine("pid "));
  kill(run.pid(), SIGTSTP);
  EXPECT_TRUE(
      Eventually([&] { return test::StateOf(run.pid()) == 'T' && test::StateOf(program) == 'T'; }));
  kill(run.pid(), SIGCONT);
  EXPECT_TRUE(
      Eventually([&] { return test::StateOf(run.pid()) == 'S' && test::StateOf(program) == 'S'; }));
}

}  // namespace
}  // namespace metaroce::cli
