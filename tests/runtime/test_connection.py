"""Clusters that distsub starts."""

import sys
import time

import psutil

from distsub.runtime.connection import connect

LIMIT = 600 << 20


def test_a_worker_near_its_memory_limit_keeps_working():
    def fill(_):
        sys.ballast = b"x" * (int(0.85 * LIMIT) - psutil.Process().memory_info().rss)
        time.sleep(0.5)  # for the worker's monitor to notice

    options = {"n_workers": 1, "threads_per_worker": 1, "memory_limit": LIMIT}
    options |= {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with connect(None, None, "distributed.LocalCluster", options) as connection:
        list(connection.map(fill, [0]))
        assert connection.client.submit(abs, -1).result(timeout=20) == 1
