"""The loop that takes ready sockets a few at a time loses none of them."""

import asyncio
import socket

from demur.engine.tuning import run_on_own_loop


def test_every_ready_socket_is_read_once_and_a_closed_one_never():
    async def main():
        loop, read, turns = asyncio.get_running_loop(), [], []
        pairs = [socket.socketpair() for _ in range(300)]

        def on_ready(number):
            if not read:
                turns.append(loop.call_soon(lambda: turns.append(len(read))))
                for ours, _ in pairs[200:]:
                    loop.remove_reader(ours)
                    ours.close()
            read.append((number, pairs[number][0].recv(9)))

        for number, (ours, theirs) in enumerate(pairs):
            loop.add_reader(ours, on_ready, number)
            theirs.send(b"x")
        async with asyncio.timeout(30):
            while len(read) < 200:
                await asyncio.sleep(0)
        await asyncio.sleep(0.01)
        for pair in pairs:
            for end in pair:
                end.close()
        return sorted(read), turns[1]

    read, in_first_turn = run_on_own_loop(main())
    assert read == [(number, b"x") for number in range(200)]
    assert in_first_turn < 200
