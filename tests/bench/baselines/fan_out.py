"""A bare fan-out on uvicorn: one LISTEN, one reading and one encoding for each batch, and a queue for each client.

No sign-in, no rights, no replay. Its cursor is the row's id, which is safe only with one writer.
"""

import asyncio
import sys

import psycopg
import uvicorn

# Without a pause, each event is a frame of its own to every client, and the server falls behind.
GATHER_SECONDS = 0.05
NEWS = """
    SELECT max(id), json_build_object('events', json_agg(event ORDER BY id))::text
    FROM (SELECT id, time, actor, type, object, object_id, data, changes FROM inventory_event WHERE id > %s) AS event
"""
queues = set()
tasks = []


async def relay(database_url):
    listening, reading = [await psycopg.AsyncConnection.connect(database_url, autocommit=True) for _ in range(2)]
    await listening.execute("LISTEN ironyard_events")
    (last,) = await (await reading.execute("SELECT max(id) FROM inventory_event")).fetchone()
    woken = asyncio.Event()

    async def listen():
        async for _ in listening.notifies():
            woken.set()

    tasks.append(asyncio.create_task(listen()))
    while await woken.wait():
        woken.clear()
        newest, frame = await (await reading.execute(NEWS, [last])).fetchone()
        last = newest or last
        for queue in queues if newest else ():
            queue.put_nowait(frame)
        await asyncio.sleep(GATHER_SECONDS)


async def application(scope, receive, send):
    if not tasks:
        tasks.append(asyncio.create_task(relay(sys.argv[2])))
    await receive()
    await send({"type": "websocket.accept"})
    queues.add(queue := asyncio.Queue())
    try:
        while True:
            await send({"type": "websocket.send", "text": await queue.get()})
    except OSError:
        queues.remove(queue)


if __name__ == "__main__":
    options = {"lifespan": "off", "ws_per_message_deflate": False, "log_level": "error"}
    uvicorn.run(application, host="127.0.0.1", port=int(sys.argv[1]), **options)
