"""Makes the CPU refill lanes wherever it can, as it otherwise does only once it has seen them wait."""

from parallelgpu_cpu.planner import Planner


def always_refill(patch):
    choose = Planner.choose

    def choose_refills(self, extents, *rest):
        choice = choose(self, extents, *rest)
        layouts = self.refilling_layouts(choice.constants, [choice.layout], len(extents) - 1)
        return choice._replace(layout=layouts[0]) if layouts else choice

    patch.setattr(Planner, "choose", choose_refills)
