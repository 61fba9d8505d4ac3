"""A control for SMAC, which is privileged: its second phase is paid by the environment, and not by the decoder."""

from lit_metarl.data import SelfLabellingDataModule
from lit_metarl.data.collectors.rounds import Contexts, Round


class TrueRewards(SelfLabellingDataModule):
    def _collect(self, method, memory, tasks, phases, *name):
        if len(tasks):
            table = self.tasks[self.dataset.train_tasks].to(method.device, method.dtype)
            contexts = Contexts(self.spec, self.context_size)
            collector = Round(method, self._running, lambda own, _: table[own], contexts, name, self.check_signals)
            for_contexts, everything = collector.run(tasks, phases)
            memory.add(for_contexts, everything)
            self.count_steps(len(everything.tasks), None)
