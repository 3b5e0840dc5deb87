"""delay.py PORT SERVER_PORT MILLISECONDS: a link on loopback with that round-trip time."""

import asyncio
import contextlib
import sys
import time

PORT, SERVER_PORT, MILLISECONDS = map(int, sys.argv[1:])
# With this much under way, the link carries 1 Gbit/s at 20 ms.
PIECE_BYTES, PIECES = 64 * 1024, 20


async def carry(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    under_way: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue(PIECES)

    async def send() -> None:
        with contextlib.suppress(ConnectionError):
            while piece := await reader.read(PIECE_BYTES):
                await under_way.put((time.monotonic() + MILLISECONDS / 2000, piece))
        await under_way.put((0, b""))

    sender = asyncio.create_task(send())
    with contextlib.suppress(ConnectionError):
        while (sent := await under_way.get())[1]:
            await asyncio.sleep(sent[0] - time.monotonic())
            writer.write(sent[1])
            await writer.drain()
    sender.cancel()
    writer.close()


async def connect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    answers, requests = await asyncio.open_connection("127.0.0.1", SERVER_PORT)
    await asyncio.gather(carry(reader, requests), carry(answers, writer))


async def serve() -> None:
    await (await asyncio.start_server(connect, "127.0.0.1", PORT)).serve_forever()


asyncio.run(serve())
