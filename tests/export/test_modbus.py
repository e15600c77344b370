"""`serve` on the loopback interface, tested with real Modbus clients."""

import re
import socket
import struct
import subprocess
import sys
import tomllib
from contextlib import ExitStack
from pathlib import Path
from threading import Thread

import numpy as np
import polars as pl
import pytest
from processes import require_programs, wait_until
from pymodbus.client import ModbusTcpClient

import laserloop
from laserloop.export.modbus_device import ModbusDevice, Register, Status, extend_duration
from laserloop.export.modbus_server import serve_device

CLIENT = Path(__file__).parents[2] / "docs" / "modbus_client.py"
pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="requires POSIX signals")


class Server:
    """A device in this process, its server on a free port, and a client."""

    def __init__(self, stack, scenario, speed, watchdog_s, host):
        settings = extend_duration(laserloop.load(tomllib.loads(scenario)))
        self.device = ModbusDevice(settings, speed, watchdog_s)
        self.port = stack.enter_context(serve_device(self.device, host, 0))
        self.client = stack.enter_context(ModbusTcpClient(host, port=self.port, retries=0))
        self.thread = Thread(target=self.device.run)
        self.thread.start()
        stack.callback(self.stop_device)

    def __getitem__(self, register):
        return self.client.read_input_registers(register).registers[0]

    def stop_device(self):
        self.device.stop()
        self.thread.join()

    def get_result(self):
        self.stop_device()
        return self.device.result()


@pytest.fixture
def serve():
    """Return a function that starts a server; without a `speed`, in lockstep."""

    def start_server(scenario="format = 1", speed=None, watchdog_s=600, host="127.0.0.1"):
        return Server(stack, scenario, speed, watchdog_s, host)

    with ExitStack() as stack:
        yield start_server


@pytest.fixture
def start_command(start_cli, tmp_path):
    """Return a function that starts `laserloop serve`, and returns its process and address."""

    def start_process(scenario, *options):
        (tmp_path / "part.toml").write_text(scenario)
        arguments = ("part.toml", "--port", 0, "--out", "out", "--no-report", *options)
        process = start_cli("serve", *arguments)
        return process, *re.search(r"on (.+):(\d+)\.", process.stdout.readline()).groups()

    return start_process


def run_example_client(port, duration_s):
    subprocess.run([sys.executable, CLIENT, str(port), str(duration_s)], check=True)


@pytest.mark.slow
def test_external_pid_in_lockstep_matches_built_in_pid(start_command, tmp_path):
    scenario = """
        duration_s = 4
        controller = { kp = 3, ki = 60, tracking_s = 0.01, setpoint_c = [[0, 1100], [3, 1000]] }
        faults = [{ kind = "power-loss", start_s = 2, fraction = 0.1 }]
        expect = { alarm_within_s = 0.001 }
    """
    process, _, port = start_command(scenario, "--lockstep", "--once")
    run_example_client(port, 100)
    assert "Traceback" not in process.communicate()[1]
    external = pl.read_csv(tmp_path / "out/trace.csv")
    internal = laserloop.run(tmp_path / "part.toml").trace
    # Half a count of the temperature through kp, and half a count of the power.
    assert external["command_w"].to_numpy()[:-1] == pytest.approx(
        internal["command_w"][:-1], abs=0.5
    )
    assert external["temperature_c"].to_numpy() == pytest.approx(internal["temperature_c"], abs=0.1)
    assert external["alarm"].to_list() == internal["alarm"].tolist()
    assert process.returncode == 1  # the alarm_within_s check fails


@pytest.mark.slow
def test_external_pid_holds_setpoint_in_paced_run(start_command, tmp_path):
    process, host, port = start_command("format = 1", "--watchdog", 30)
    assert host == "127.0.0.1"
    run_example_client(port, 2)
    process.terminate()
    assert "Traceback" not in process.communicate()[1]
    temperatures_c = pl.read_csv(tmp_path / "out/trace.csv")["temperature_c"]
    assert temperatures_c[100:190].median() == pytest.approx(1100, abs=10)


@require_programs("mbpoll")
def test_mbpoll_sets_the_power_and_reads_the_temperature(serve):
    def run_mbpoll(*arguments):
        command = ["mbpoll", "-0", "-1", "-q", "-p", str(server.port), *map(str, arguments)]
        return subprocess.check_output(command, text=True)

    def read_register(register, kind):
        return int(run_mbpoll("-r", register, "-t", kind, "-B", "127.0.0.1").split()[-1])

    server = serve("pyrometer.noise_k = 0", speed=20)
    values = [read_register(2, "3"), read_register(5, "3:int"), read_register(11, "4:int")]
    assert values == [200, 0, 2000]
    run_mbpoll("-r", 0, "127.0.0.1", 5000, 1)
    wait_until(lambda: read_register(5, "3:int") > 1000)
    steady = laserloop.run({"controller": {"kind": "schedule", "power_w": 1000}, "duration_s": 10})
    assert read_register(2, "3") / 10 == pytest.approx(steady.trace["temperature_c"][-1], abs=0.2)


@pytest.mark.parametrize("disconnects", [True, False], ids=["disconnects", "stalls"])
def test_watchdog_trip_latches_until_disable_then_enable(serve, disconnects):
    scenario = """
        laser = { min_power_w = 200, ramp_w_s = 5000 }
        faults = [{ kind = "power-stuck", power_w = 900 }]
    """
    server = serve(scenario, speed=1, watchdog_s=0.3)
    server.client.write_registers(0, [5000, 1])
    if disconnects:
        server.client.close()
    wait_until(lambda: server[Register.STATUS] & Status.WATCHDOG)
    server.client.write_register(Register.POWER, 5000)
    assert server[Register.ENABLE] == 0
    tick = server[Register.TICK + 1]
    while server[Register.TICK + 1] <= tick + 10:
        assert not server.client.write_registers(0, [5000, 1]).isError()
    assert server.client.write_register(Register.ENABLE, 1).registers == [1]  # the echo
    assert server[Register.ACCEPTED] == 0
    assert Status(server[Register.STATUS]) == Status.RUNNING | Status.WATCHDOG

    def reenable_laser():
        server.client.write_register(Register.ENABLE, 0)
        server.client.write_registers(0, [5000, 1])
        tick = server[Register.TICK + 1]
        wait_until(lambda: server[Register.TICK + 1] > tick + 1)
        return server[Register.ACCEPTED]

    wait_until(reenable_laser)
    result = server.get_result()
    power_w, trip_s = result.trace["power_w"], result.summary["watchdog_trips_s"][0]
    assert set(power_w[: round(100 * trip_s)]) == {900}
    assert set(power_w[round(100 * trip_s) : tick + 10]) == {0}


def test_invalid_requests_get_exceptions_and_change_nothing(serve):
    server = serve()
    client = server.client
    responses_by_code = {
        3: [client.write_register(0, 10001), client.write_registers(0, [100, 2])],
        2: [
            client.write_register(Register.TEMPERATURE, 1),
            client.write_registers(0, [100, 1, 1]),
            client.read_holding_registers(10, count=20),
            client.readwrite_registers(read_count=16, write_address=0, values=[5000, 1]),
            client.readwrite_registers(read_address=15, read_count=1, write_address=0, values=[1]),
            client.readwrite_registers(read_count=1, write_address=1, values=[1, 1]),
        ],
        1: [client.write_coil(0, True)],
    }
    for code, responses in responses_by_code.items():
        assert [response.exception_code for response in responses] == [code] * len(responses)
    assert [
        server[address] for address in (Register.POWER, Register.ENABLE, Register.TICK + 1)
    ] == [0, 0, 0]

    registers = client.readwrite_registers(
        read_count=15, write_address=0, values=[10000, 1]
    ).registers
    assert (registers[Register.TICK + 1], registers[Register.ACCEPTED]) == (1, 10000)
    assert registers[Register.TRUE_TEMPERATURE] == round(
        10 * laserloop.run({}).trace["temperature_c"][1]
    )


def test_unimplemented_functions_get_exception_1(serve):
    server = serve()
    valid_bodies = {
        1: "00000001", 5: "0000ff00", 8: "00001234", 15: "000000010101", 20: "0706000100000001",
        21: "09060001000000011234", 24: "0000", 43: "0e0100",
    }  # fmt: skip
    with socket.create_connection(("127.0.0.1", server.port), timeout=30) as connection:
        for function in sorted(set(range(1, 128)) - {3, 4, 6, 16, 22, 23}):
            for body in (valid_bodies.get(function, ""), "0000", "00000000", "0700000000000000"):
                pdu = bytes([function]) + bytes.fromhex(body)
                connection.sendall(struct.pack(">HHHB", function, 0, len(pdu) + 1, 9) + pdu)
                expected = struct.pack(">HHHBBB", function, 0, 3, 9, function | 0x80, 1)
                assert connection.recv(300) == expected, (function, body)


def test_mutated_request_gets_a_response_and_an_exception_changes_nothing(serve):
    server, random = serve(), np.random.default_rng(1)
    requests = ["030000000f", "0600001388", "10000000020413880001", "170000000f00000001021388"]
    with socket.create_connection(("127.0.0.1", server.port), timeout=30) as connection:
        for request in requests * 50:
            pdu = bytearray.fromhex(request) + bytes(random.choice([0, 0, 0, 1, 200]))
            pdu[random.integers(1, 5)] = random.choice([0, 1, 2, 15, 16, 126, 255])
            pdu, registers = pdu[: random.choice([1, 4, 300, 300])], server.device.read_registers()
            connection.sendall(struct.pack(">HHHB", 7, 0, len(pdu) + 1, 9) + pdu)
            function = connection.recv(300)[7]
            assert function & 0x7F == pdu[0]
            assert function == pdu[0] or server.device.read_registers() == registers
    assert server[Register.TICK + 1] > 0


def test_malformed_frames_neither_stop_server_nor_reset_watchdog(serve):
    server, random = serve(speed=1, watchdog_s=0.3), np.random.default_rng(1)
    server.client.write_registers(0, [5000, 1])

    def send_malformed_frames():
        for function in (3, 4, 6, 16, 22, 23, 43, 99):
            body = bytes([1, function]) + random.bytes(random.integers(0, 12))
            header = struct.pack(">HHH", 1, 0, len(body))
            for frame in (header + body, header[:4] + b"\xff\xff" + body, random.bytes(300)):
                with socket.create_connection(("127.0.0.1", server.port)) as connection:
                    connection.sendall(frame)
        return server[Register.STATUS] & Status.WATCHDOG

    with socket.create_connection(("127.0.0.1", server.port)) as stalled_connection:
        stalled_connection.sendall(b"\x00\x01\x00")
        wait_until(send_malformed_frames)
        wait_until(lambda: server[Register.ACCEPTED] == 0)
    assert server.get_result().trace["power_w"][-1] == 0


def test_registers_report_sensor_dropout_and_shutdown(serve):
    scenario = """
        plant.ambient_c = -40
        pyrometer.noise_k = 0
        supervisor.response = "shutdown"
        faults = [{ kind = "sensor-dropout", start_s = 0.02 }]
    """
    server = serve(scenario)
    assert server[Register.MEASURED] == 0x10000 - 400
    for _ in range(3):
        server.client.write_registers(0, [5000, 1])
    assert (server[Register.MEASURED], server[Register.ALARM]) == (0x8000, 1)
    assert Status(server[Register.STATUS]) == (
        Status.RUNNING | Status.SHUT_DOWN | Status.ON_MODEL | Status.LOCKSTEP
    )


def test_server_without_client_writes_no_files(start_command, tmp_path):
    process, host, _ = start_command("format = 1", "--host", "localhost")
    assert host == "localhost"
    process.terminate()
    assert "no results" in process.communicate()[0]
    assert not list(tmp_path.glob("out/*"))


def test_port_in_use_is_reported(cli, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        process = cli("serve", "power-loss", "--port", listener.getsockname()[1])
    assert process.status == 2
    assert re.search("in use; choose another --port", process.err)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("host", ["localhost", "::1"])
def test_server_listens_on_given_loopback_host(serve, host):
    if host == "::1":
        try:
            socket.create_server((host, 0), family=socket.AF_INET6).close()
        except OSError:
            pytest.skip("requires an IPv6 loopback address")
    assert serve(host=host)[Register.MAX_POWER_W + 1] == 2000


@pytest.mark.parametrize(
    "options", [("--watchdog", 0), ("--lockstep", "--speed", 2), ("--speed", -1)]
)
def test_invalid_options_are_rejected(cli, options):
    process = cli("serve", "power-loss", *options)
    assert process.status == 2
    assert options[-2].strip("-") in process.err
