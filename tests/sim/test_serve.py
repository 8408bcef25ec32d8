import random
import signal
import socket
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from bundles import served
from small_classifier import small_data

from shiftloom.host.device import Device
from shiftloom.host.errors import DeviceError, InputError
from shiftloom.host.run import run
from shiftloom.host.wire import ADDRESS, ANSWER, REQUEST, Status, Verb
from shiftloom.sim.serve import Server

IMAGES = small_data()["images"]


@pytest.fixture
def server(small_bundle, small_result):
    """Whatever a test's client does, the next one must get right results."""
    with served(small_bundle, memory=1 << 26) as server:
        yield server
        result = run(small_bundle, IMAGES, backend="socket", path=server.path)
        np.testing.assert_array_equal(result.logits, small_result.logits)
    assert not server.path.exists() and server.backend.simulator.process.poll() is not None


def connect(server):
    client = socket.socket(socket.AF_UNIX)
    client.connect(str(server.path))
    return client


def ask(client, *request):
    client.sendall(REQUEST.pack(*request))
    status, size = ANSWER.unpack(client.recv(ANSWER.size, socket.MSG_WAITALL))
    return status, client.recv(size, socket.MSG_WAITALL) if size else b""


def test_only_the_owner_can_open_it_and_it_is_not_taken_over(server, small_bundle):
    assert stat.S_IMODE(server.path.stat().st_mode) == 0o600
    with pytest.raises(InputError, match="in use"):
        Server(small_bundle, server.path)


def test_requests_out_of_bounds_are_refused(server):
    for verb, kernel, offset, size in [
        (99, 0, 0, 0),
        (Verb.READ, 1, 0, 4),
        (Verb.READ, 0, 2, 4),
        (Verb.READ, 0, 4092, 8),
        (Verb.WRITE, 0, 0, 1 << 62),
        (Verb.WAIT, 7, 0, 1),
        (Verb.ALLOCATE, 0, 0, 0),
        (Verb.FREE, 0, 1, 0),
        (Verb.FROM_DEVICE, 0, 0, 101),
        (Verb.FROM_DEVICE, 0, -1, 2),
        (Verb.TO_DEVICE, 0, 100, 1),
        (Verb.TO_DEVICE, 0, 0, (1 << 64) - 1),
    ]:
        with connect(server) as client:
            (address,) = ADDRESS.unpack(ask(client, Verb.ALLOCATE, 0, 0, 100)[1])
            assert ask(client, Verb.ALLOCATE, 0, 0, 1 << 60)[0] == Status.NO_MEMORY
            base = address if verb in (Verb.FREE, Verb.FROM_DEVICE, Verb.TO_DEVICE) else 0
            assert ask(client, verb, kernel, base + offset, size)[0] == Status.INVALID


def test_noise_and_half_requests_do_no_harm(server, capfd):
    dice = random.Random(0)
    for _ in range(30):
        with connect(server) as client:
            request = REQUEST.pack(
                dice.randrange(10), 0, 4 * dice.randrange(20), dice.randrange(99)
            )
            client.sendall((request + dice.randbytes(100))[: dice.randrange(124)])
    with connect(server) as client:
        assert ask(client, Verb.HELLO, 0, 0, 0)[0] == Status.OK
    assert "Traceback" not in capfd.readouterr().err


def test_a_client_that_dies_in_a_wait_leaves_nothing_behind(server, small_bundle):
    for _ in range(2):  # the second would find no room if the first's buffer were kept
        device = Device(small_bundle, "socket", path=server.path)
        data = device.allocate(40 << 20)
        device.kernel().start(images=data, logits=data, predictions=data, batch=300_000)
        device.backend._socket.sendall(REQUEST.pack(Verb.WAIT, 0, 0, 10**9))
        device.backend.close()


def test_a_killed_simulator_is_reported_to_the_client(server, small_bundle):
    with Device(small_bundle, "socket", path=server.path) as device:
        server.backend.simulator.kill()
        with pytest.raises(DeviceError, match="ended unexpectedly"):
            device.kernel().classify(IMAGES)


def test_a_file_in_the_sockets_place_is_left_alone(small_bundle, tmp_path):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(InputError, match="not a socket"):
        Server(small_bundle, tmp_path / "notes")
    assert (tmp_path / "notes").read_text() == "mine"


def test_the_command_replaces_a_stale_socket_and_cleans_up(small_bundle):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "socket")
        with socket.socket(socket.AF_UNIX) as stale:
            stale.bind(str(path))
        command = [sys.executable, "-m", "shiftloom", "serve", small_bundle, "--socket", path]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                assert "Serving" in process.stdout.readline()
                assert run(small_bundle, IMAGES, backend="socket", path=path).images == 64
            finally:
                process.send_signal(signal.SIGTERM)
        assert process.returncode == 0 and not path.exists()
