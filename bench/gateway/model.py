"""A model that takes a while and no CPU. Arguments: its port, and its milliseconds for each request."""

import asyncio
import re
import sys

OUTPUT = b'{"predictions":[1]}'
RESPONSE = b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%s" % (len(OUTPUT), OUTPUT)


async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while True:
        head = await reader.readuntil(b"\r\n\r\n")
        await reader.readexactly(int(re.findall(rb"(?i)content-length: (\d+)", head)[0]))
        await asyncio.sleep(float(sys.argv[2]) / 1000)
        writer.write(RESPONSE)


async def main() -> None:
    await (await asyncio.start_server(serve, "127.0.0.1", int(sys.argv[1]))).serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
