"""A Modbus TCP server for the registers of a `ModbusDevice`."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Thread
from typing import Any

from ..base.errors import InputError
from .modbus_device import REGISTER_COUNT, ModbusDevice, Register

try:
    from pymodbus.constants import ExcCodes
    from pymodbus.pdu import ModbusPdu
    from pymodbus.server import ModbusTcpServer
    from pymodbus.simulator import DataType, SimData, SimDevice
except ImportError:
    raise InputError(
        "serve requires the modbus extra; in the checkout, run: pip install '.[modbus]'"
    ) from None

FUNCTION_CODES = frozenset({3, 4, 6, 16, 22, 23})
READ_WRITE_FUNCTION_CODE, EXCEPTION_BIT = 23, 0x80


def _screen_request(is_response: bool, pdu: ModbusPdu) -> ModbusPdu:
    """Replace a request that pymodbus would handle wrongly with its exception response.

    pymodbus answers file, FIFO and diagnostic functions with placeholder data, and it executes the
    write of function 23 before it checks the read address. The specification checks both first.
    """
    function_code = pdu.function_code & ~EXCEPTION_BIT
    if is_response:
        return pdu
    if function_code not in FUNCTION_CODES:
        return pdu.respondExp(ExcCodes.ILLEGAL_FUNCTION)
    if pdu.function_code == READ_WRITE_FUNCTION_CODE and pdu.address + pdu.count > REGISTER_COUNT:
        return pdu.respondExp(ExcCodes.ILLEGAL_ADDRESS)
    return pdu


def _create_data_store(device: ModbusDevice) -> SimDevice:
    """Return one table for holding and input registers, which responds to any unit identifier."""

    async def access_registers(
        _function_code: int, _start: int, address: int, _count: int, table: list[int], values: Any
    ) -> ExcCodes | None:
        if values and not device.write_registers(address, values):
            return ExcCodes.ILLEGAL_VALUE
        table[:REGISTER_COUNT] = device.read_registers()
        return None

    input_count, datatype = int(Register.TEMPERATURE), DataType.REGISTERS
    blocks = [
        SimData(0, count=input_count, datatype=datatype),
        SimData(input_count, count=REGISTER_COUNT - input_count, datatype=datatype, readonly=True),
    ]
    return SimDevice(id=0, simdata=blocks, action=access_registers)


async def _probe_port(host: str, port: int) -> int:
    """Bind and release `port` as pymodbus will, since it hides the cause of a failure.

    Return the port, so that all addresses of `host` share the one that is assigned for port 0.
    """
    try:
        async with await asyncio.get_running_loop().create_server(
            asyncio.Protocol, host, port, start_serving=False
        ) as server:
            return int(server.sockets[0].getsockname()[1])
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", None) or error).rpartition(": ")[2]
        raise InputError(
            f"cannot listen on {host}:{port}: {cause}; choose another --port or --host"
        ) from None


@contextmanager
def serve_device(device: ModbusDevice, host: str, port: int) -> Iterator[int]:
    """Serve `device` on another thread. Yield the port, which the system assigns if it is 0."""
    # An invalid request or a lost connection is not an error of this process.
    logging.getLogger("pymodbus").setLevel(logging.CRITICAL)
    logging.getLogger("asyncio").setLevel(logging.ERROR)
    port = asyncio.run(_probe_port(host, port))

    async def start_server() -> ModbusTcpServer:
        server = ModbusTcpServer(
            _create_data_store(device), address=(host, port), trace_pdu=_screen_request
        )
        await server.serve_forever(background=True)
        return server

    async def stop_server() -> None:
        await asyncio.sleep(0.2)  # lets a client receive the last response and read the status
        await server.shutdown()

    event_loop = asyncio.new_event_loop()
    server = event_loop.run_until_complete(start_server())
    thread = Thread(target=event_loop.run_forever, daemon=True)
    thread.start()
    try:
        yield port
    finally:
        device.stop_ticking()
        asyncio.run_coroutine_threadsafe(stop_server(), event_loop).result()
        event_loop.call_soon_threadsafe(event_loop.stop)
        thread.join()
        event_loop.close()
