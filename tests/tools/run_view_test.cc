// Everyday programs find the device in /sys and /dev. tests/lib/adapters/sysfs has the calls.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

#include "command.h"
#include "tests/support/network_namespace.h"

namespace metaroce::cli {
namespace {

// What it prints, having succeeded without complaint.
std::string Look(const std::string& script, const std::string& flags = "") {
  const Output output = Command(Words("run " + flags + " -- bash -ec", {script})).Finish();
  EXPECT_EQ(output.status, 0) << script;
  EXPECT_EQ(output.err, "") << script;
  return output.out;
}

TEST(RunView, LsFindAndTheShellSeeTheDevice) {
  EXPECT_THAT(Look("ls -l /dev/infiniband/"),
              testing::ContainsRegex("\ncrw-rw-rw-[^\n]*metaroce0"));
  EXPECT_THAT(Look("ls -lR /sys/class/infiniband"), testing::HasSubstr("port_xmit_data"));
  EXPECT_EQ(Look("find /sys/class /dev/infiniband -name metaroce0 -printf '%y %p\n' | sort"),
            "c /dev/infiniband/metaroce0\nd /sys/class/infiniband/metaroce0\n"
            "d /sys/class/infiniband_verbs/metaroce0\n");
  EXPECT_EQ(Look("test -c /dev/inf*/met* -a -w /dev/infiniband/metaroce0; cd /sys/class/inf*d/met*"
                 "; pwd -P; realpath device/net/*; cat ../../infiniband_verbs/met*/ibdev"),
            "/sys/class/infiniband/metaroce0\n/sys/class/infiniband/metaroce0/device/net/lo\n"
            "metaroce0\n");
}

TEST(RunView, PythonSeesTheDevice) {
  if (!test::Shell("command -v python3 >/dev/null")) GTEST_SKIP() << "python3 is missing";
  EXPECT_EQ(Look(R"(python3 -c 'import os, pathlib
device = pathlib.Path("/sys/class/infiniband/metaroce0").resolve(strict=True)
print(device, "infiniband" in os.listdir("/dev"), [*device.glob("**/types/*")][0].read_text())')"),
            "/sys/class/infiniband/metaroce0 True RoCE v2\n\n");
}

TEST(RunView, TheProgramKeepsItsUserAndItsMounts) {
  const std::string script = "id; readlink /proc/self/ns/{user,mnt}; test -d /dev/infiniband || :";
  EXPECT_EQ(Look(script), Command({"-c", script}, {.program = "/bin/bash"}).Finish().out);
}

TEST(RunView, NothingIsRunOrWrittenInADirectoryThatIsNotPrivate) {
  const TemporaryDirectory directory;
  EXPECT_EQ(Look("cd " + directory.path() + R"(; ls /dev/infiniband >/dev/null
      printf '#!/bin/sh\nmkdir ran\n' >describe; chmod +x describe
      for mode in 755 700; do
        chmod $mode .
        METAROCE_RUN_DIRECTORY=$PWD ls /sys/class/infiniband/metaroce0 2>/dev/null || echo *
      done)"),
            "describe\ndescribe mark-0 ran\n");
}

class RunViewInNamespaces : public testing::Test {
 protected:
  void SetUp() override {
    if (!test::Shell("command -v ip >/dev/null; unshare -rnm true")) {
      GTEST_SKIP() << "it takes iproute2, and root or user namespaces";
    }
  }
};

TEST_F(RunViewInNamespaces, PlanesAreLookedUpWhereAndWhenTheProgramLooks) {
  EXPECT_EQ(Look(R"(PATH=$PATH:/usr/sbin:/sbin; cd /sys/class/infiniband/metaroce0/ports/1
      cat state
      unshare -rn sh -ec 'ip link add own0 up type veth peer name own1; ip link set own1 up
        for host in 1 2; do
          ip address flush own0; ip address add 10.9.0.$host/24 dev own0
          cat gids/0 gid_attrs/ndevs/0
        done')",
                 "--planes own0"),
            "1: DOWN\n0000:0000:0000:0000:0000:ffff:0a09:0001\nown0\n"
            "0000:0000:0000:0000:0000:ffff:0a09:0002\nown0\n");
}

TEST_F(RunViewInNamespaces, TheHostsOwnDevicesStay) {
  EXPECT_EQ(
      Look(R"(unshare -rm sh -ec 'mount -t tmpfs none /sys/class
      LD_PRELOAD= mkdir -p /sys/class/net /sys/class/infiniband/mlx5_0/ports
      ls /sys/class /sys/class/infiniband/mlx5_0; cd /sys/class/infiniband; ls
      cat metaroce0/node_type')"),
      "/sys/class:\ninfiniband\ninfiniband_verbs\nnet\n\n/sys/class/infiniband/mlx5_0:\nports\n"
      "metaroce0\nmlx5_0\n1: CA\n");
}

}  // namespace
}  // namespace metaroce::cli
