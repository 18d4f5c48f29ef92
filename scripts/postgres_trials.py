"""Four workers on one PostgreSQL under load, with kills, freezes and restarts of the database.

    python scripts/postgres_trials.py [--kills N] [--freezes N] [--restarts N] [--bouncer]

Each kill or freeze hits a worker that holds claims. A frozen one is woken once all of those have
gone to others. Every other restart is a crash. The agent and the checks of each conversation are
those of host_kill_trials.py.
"""

import argparse
import asyncio
import contextlib
import itertools
import signal
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from host_kill_trials import Trial
from postgres_servers import Bouncer, Cluster, free_port, query

from drover import PostgresStorage

WORKERS, ATTEMPTS_EACH, IN_A_CONVERSATION = 4, 8, 5

# The database's own account of which process claimed, renewed or appended in each epoch.
WITNESS = """
    CREATE TABLE public.writers (conversation BIGINT, epoch BIGINT, name TEXT,
        PRIMARY KEY (conversation, epoch, name));
    CREATE FUNCTION public.witness() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO public.writers VALUES (NEW.key, NEW.epoch, current_setting('application_name'))
        ON CONFLICT DO NOTHING;
        RETURN NULL;
    END $$;
    CREATE TRIGGER witness AFTER UPDATE ON drover.conversations FOR EACH ROW
    WHEN ((OLD.epoch, OLD.position, OLD.lease_until)
        IS DISTINCT FROM (NEW.epoch, NEW.position, NEW.lease_until))
    EXECUTE FUNCTION public.witness()"""
SHARED_EPOCHS = """SELECT conversation, epoch, array_agg(name) FROM public.writers
    GROUP BY conversation, epoch HAVING count(*) > 1"""
CLAIMS_OF = """SELECT c.key FROM drover.conversations c
    JOIN public.writers w ON (w.conversation, w.epoch) = (c.key, c.epoch)
    WHERE c.token IS NOT NULL AND w.name = %s"""
UNDER_WAY = "SELECT count(*) FROM drover.runs WHERE status IN ('queued', 'running')"


@dataclass(frozen=True)
class Worker:
    name: str
    port: int
    process: asyncio.subprocess.Process


async def until(condition, what):
    deadline = time.monotonic() + 120
    while not (found := await condition()):
        assert time.monotonic() < deadline, f"Gave up waiting until {what}."
        await asyncio.sleep(0.05)
    return found


class PostgresTrial(Trial):
    def __init__(self, folder, options, cluster, direct_url):
        super().__init__(folder, options)
        self.cluster, self.direct_url = cluster, direct_url
        self.database_is_up = asyncio.Lock()
        self.workers, self.numbers = [], itertools.count()
        self.submitted, self.takeovers, self.is_loading = 0, [], True

    async def query(self, statement, *parameters):
        async with self.database_is_up:
            return await asyncio.to_thread(query, self.direct_url, statement, *parameters)

    async def start_node(self, port, name, roles):
        return await self.start_host(
            port,
            DROVER_DB=f"{self.db}?application_name={name}",
            DROVER_ROLES=roles,
            DROVER_DEPLOYMENT_CLASS="DP",
            DROVER_LEASE_SECONDS=str(self.options.lease),
            DROVER_WORKERS=str(ATTEMPTS_EACH),
        )

    async def start_worker(self):
        name, port = f"worker{next(self.numbers)}", free_port()
        process = await self.start_node(port, name, "worker,reconciler")
        self.workers.append(Worker(name, port, process))

    async def load(self):
        """Keeps about as many conversations under way as the workers have room for."""

        async def converse(conversation):
            for number in range(IN_A_CONVERSATION):
                self.submitted += 1
                await self.submit(conversation, number)

        while self.is_loading:
            [(under_way,)] = await self.query(UNDER_WAY)
            room = WORKERS * ATTEMPTS_EACH - under_way
            await asyncio.gather(*(converse(f"c{next(self.numbers)}") for _ in range(room)))
            await asyncio.sleep(0.1)

    async def stop_a_busy_worker(self):
        async def catch():
            worker = self.random.choice(self.workers)
            worker.process.send_signal(signal.SIGSTOP)
            if await self.query(CLAIMS_OF, worker.name):
                return worker
            return worker.process.send_signal(signal.SIGCONT)

        return await until(catch, "a worker held a claim")

    async def kill(self):
        worker = await self.stop_a_busy_worker()
        worker.process.kill()
        self.workers.remove(worker)
        await self.start_worker()

    async def freeze(self):
        async def has_lost_all():
            return not await self.query(CLAIMS_OF, worker.name)

        worker, began = await self.stop_a_busy_worker(), time.monotonic()
        await until(has_lost_all, "the frozen worker had lost its claims")
        self.takeovers.append(time.monotonic() - began)
        await asyncio.sleep(self.random.uniform(0, 0.2))  # Its successors are at any stage.
        worker.process.send_signal(signal.SIGCONT)

    async def restart(self, crash):
        async with self.database_is_up:
            await asyncio.to_thread(self.cluster.stop, crash=crash)
            await asyncio.sleep(self.options.outage)
            await asyncio.to_thread(self.cluster.start)

    async def cause_faults(self):
        faults = [self.kill] * self.options.kills + [self.freeze] * self.options.freezes
        faults += [lambda n=n: self.restart(n % 2 == 0) for n in range(self.options.restarts)]
        self.random.shuffle(faults)
        for fault in faults:
            await self.let_work_settle()
            await fault()
        await self.let_work_settle()
        self.is_loading = False

    async def let_work_settle(self):
        """So that each fault meets a system that is at work, and is seen to be survived."""
        count = "SELECT count(*) FROM drover.runs WHERE status = 'success'"
        [(before,)] = await self.query(count)
        enough = f"{count} HAVING count(*) >= {before + self.options.between}"
        await until(lambda: self.query(enough), "more work had settled")
        await self.check_writers()

    async def check_writers(self):
        assert not (shared := await self.query(SHARED_EPOCHS)), f"A stale worker wrote: {shared}"

    async def is_at_rest(self):
        """Until then, a woken worker's tool could act after an operator has looked."""
        for worker in self.workers:
            metrics = await self.http.get(f"http://127.0.0.1:{worker.port}/metrics")
            if "\ndrover_active_attempts 0" not in metrics.text:
                return False
        return await self.query(UNDER_WAY) == [(0,)]

    async def run(self):
        try:
            starts = [self.start_worker() for _ in range(WORKERS)]
            await asyncio.gather(self.start_node(self.port, "api", "api,operator"), *starts)
            await self.query(WITNESS)
            await asyncio.gather(self.load(), self.cause_faults())
            await until(self.is_at_rest, "the workers were idle")
            unknown = await self.settle()
            resumed = await self.check(self.submitted)
            assert all(worker.process.returncode is None for worker in self.workers)
        finally:
            await self.close()
        await self.check_writers()
        with PostgresStorage(self.db) as storage:
            assert not (problems := (await asyncio.to_thread(storage.verify)).problems), problems
        print(f"{self.submitted} submissions each settled once, in order.")
        print("No epoch had a second writer.")
        print(f"{resumed} attempts carried a run on; {unknown} waited on an unknown outcome.")
        print(
            "Seconds until a frozen worker's claims were void:",
            *map("{:.1f}".format, self.takeovers),
        )


def main(options):
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        cluster = stack.enter_context(Cluster())
        options.db = url = cluster.new_database()
        if options.bouncer:
            options.db = stack.enter_context(Bouncer(cluster, default_pool_size=10)).before(url)
        asyncio.run(PostgresTrial(folder, options, cluster, url).run())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    for name, default in ("kills", 12), ("freezes", 4), ("restarts", 4), ("seed", 0):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--between", type=int, default=100, help="Runs to settle between faults.")
    parser.add_argument("--lease", type=float, default=3, help="In seconds.")
    parser.add_argument("--outage", type=float, default=0, help="Seconds without the database.")
    parser.add_argument("--bouncer", action="store_true", help="Connect through PgBouncer.")
    main(parser.parse_args())
