# ../ping/fabric_test.sh tries it on real interfaces.
metaroce_test(devices_test SOURCES devices_test.cc
              USES metaroce_devices_command metaroce_test_command)
