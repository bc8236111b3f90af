"""usage: rocr_agents.py [queues]

Prints `GPU_ID TARGET` for each GPU that ROCr shows. With an argument it also makes a queue on each.
"""

import os
import sys
from ctypes import CDLL, CFUNCTYPE, byref, c_int, c_uint32, c_uint64, c_void_p, create_string_buffer

NAME, DEVICE_TYPE, DRIVER_UID, GPU = 0, 17, 0xA112, 1
hsa = CDLL("libhsa-runtime64.so.1")


def info(agent, attribute, value):
    assert hsa.hsa_agent_get_info(c_uint64(agent), attribute, byref(value)) == 0
    return value.value


@CFUNCTYPE(c_int, c_uint64, c_void_p)
def show(agent, _):
    if info(agent, DEVICE_TYPE, c_uint32()) != GPU:
        return 0
    target = info(agent, NAME, create_string_buffer(64)).decode()
    print(info(agent, DRIVER_UID, c_uint32()), target, flush=True)
    if not sys.argv[1:]:
        return 0
    return hsa.hsa_queue_create(c_uint64(agent), 64, 0, None, None, 0, 0, byref(c_void_p()))


status = hsa.hsa_init() or hsa.hsa_iterate_agents(show, None)
if status:
    print(f"ROCr failed with {status:#x}", file=sys.stderr, flush=True)
os._exit(status != 0)
