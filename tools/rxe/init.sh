#!/bin/busybox sh
# shellcheck shell=sh
# The first process of guest.sh's guest: it makes the host's files its root, and starts the job.
set -e
/bin/busybox --install -s /bin
while read -r module; do insmod "/modules/$module"; done </modules/order

options=trans=virtio,version=9p2000.L,msize=512000
mount -t 9p -o $options,ro,cache=loose host /host
mount -t tmpfs ram /ram
mkdir /ram/upper /ram/work
mount -t overlay -o lowerdir=/host,upperdir=/ram/upper,workdir=/ram/work root /root
mount -t proc proc /root/proc
mount -t sysfs sys /root/sys
mount -t devtmpfs dev /root/dev
mount -t tmpfs run /root/run
mkdir /root/run/job
mount -t 9p -o $options job /root/run/job
ln -s /proc/self/fd /root/dev/fd
exec switch_root /root /bin/bash /run/job/job
