"""The Green's function when the feed changes, at a cost per tick that grows as log n.

The plant is time-varying, so the integral over the heat's age is evaluated at each tick. Recent
ticks use Gauss quadrature. Older ticks are merged into segments of 2, 4, 8, … ticks. A segment acts
as a point source at its centre of energy if it is short relative to its age and diffusion length.
"""

import math

import numpy as np

from ...base.arrays import Matrix
from ...jit import State
from ...physics.beams import IrradianceKernel
from ...physics.conduction import Conduction, compute_depth_kernel, get_gauss_rule
from ...sim.motion import Motion
from ...sim.plant import Plant

LEVEL_COUNT, SEGMENTS_PER_LEVEL = 32, 1024
"""Level ℓ is a ring buffer of the latest segments of 2^ℓ ticks."""

MAX_AGE_FRACTION, MAX_DIFFUSION_FRACTION = 0.08, 0.12
_NODES, _WEIGHTS = get_gauss_rule(4)


class VariableFeedPlant(Plant):
    """Sums the Green's function over a hierarchy of past segments."""

    motion: Motion
    irradiance: IrradianceKernel
    spot_x: float
    spot_y: float
    cutoff_radius: float
    diffusivity: float
    thickness: float
    min_root_age: float  # square root of the minimum age that the quadrature resolves
    kelvin_m3_per_j: float
    ambient_c: float

    # [level, segment]: energy, its mean time in ticks and mean position, and the start position.
    energy: State[Matrix]
    time: State[Matrix]
    position: State[Matrix]
    start: State[Matrix]
    tick_count: State[int] = 0

    @staticmethod
    def from_settings(
        conduction: Conduction,
        spot: tuple[float, float],
        motion: Motion,
        absorptivity: float,
        ambient_c: float,
    ) -> VariableFeedPlant:
        size = min(*conduction.beam.half_size, conduction.thickness or math.inf)
        min_time_scale_s = min(size**2 / conduction.diffusivity, motion.period_s)
        energy, time, position, start = np.zeros((4, LEVEL_COUNT, SEGMENTS_PER_LEVEL))
        return VariableFeedPlant(
            motion=motion,
            irradiance=conduction.beam.build_kernel(),
            spot_x=spot[0],
            spot_y=spot[1],
            cutoff_radius=conduction.beam.cutoff_radius,
            diffusivity=conduction.diffusivity,
            thickness=conduction.thickness or math.inf,
            min_root_age=0.01 * math.sqrt(min_time_scale_s),
            kelvin_m3_per_j=absorptivity / conduction.heat_capacity,
            ambient_c=ambient_c,
            energy=energy,
            time=time,
            position=position,
            start=start,
        )

    def step(self, power_w: float) -> float:
        self.append_segment(power_w)
        return self.compute_temperature_c(self.spot_x, self.spot_y)

    def compute_temperature_c(self, offset_x: float, y: float) -> float:
        """Return the surface temperature at (`offset_x`, `y`) from the beam's centre."""
        period_s, now = self.motion.period_s, self.tick_count
        x = self.motion.position + offset_x
        total, level, end, end_position = 0.0, 0, now, self.motion.position
        while end > 0:
            level = self.select_level(level, end, end_position, x)
            slot = ((end >> level) - 1) % SEGMENTS_PER_LEVEL
            energy_j, start = self.energy[level, slot], self.start[level, slot]
            if level == 0 and not self.is_point_source(1, now - end, start, end_position, x):
                total += energy_j * self.integrate_tick(
                    now - end, x - end_position, y, end_position - start
                )
            elif energy_j > 0:
                age_s = (now - self.time[level, slot]) * period_s
                total += energy_j * self.evaluate_kernel(x - self.position[level, slot], y, age_s)
            end, end_position = end - (1 << level), start
        return self.ambient_c + self.kelvin_m3_per_j * total

    def append_segment(self, power_w: float) -> None:
        """Append this tick's segment, and merge each pair that it completes."""
        motion, index = self.motion, self.tick_count
        energy_j, time = power_w * motion.period_s, index + 0.5
        position, start = (motion.before + motion.position) / 2, motion.before
        for level in range(LEVEL_COUNT):
            slot = index % SEGMENTS_PER_LEVEL
            self.energy[level, slot], self.time[level, slot] = energy_j, time
            self.position[level, slot], self.start[level, slot] = position, start
            if index % 2 == 0:
                break
            energy_j += self.energy[level, slot - 1]
            weight = self.energy[level, slot - 1] / energy_j if energy_j > 0 else 0.5
            time += weight * (self.time[level, slot - 1] - time)
            position += weight * (self.position[level, slot - 1] - position)
            start, index = self.start[level, slot - 1], index // 2
        self.tick_count += 1

    def select_level(self, level: int, end: int, end_position: float, x: float) -> int:
        """Return the highest level whose segment ending at tick `end` is a point source."""
        age = self.tick_count - end
        if end % (2 << level) == 0:
            level += 1
        while level > 0 and age < (SEGMENTS_PER_LEVEL // 4) << level:
            start = self.start[level, ((end >> level) - 1) % SEGMENTS_PER_LEVEL]
            if self.is_point_source(1 << level, age, start, end_position, x):
                break
            level -= 1
        return level

    def is_point_source(self, ticks: int, age: int, start: float, end: float, x: float) -> bool:
        if ticks > MAX_AGE_FRACTION * age:
            return False
        sigma = math.sqrt(2 * self.diffusivity * age * self.motion.period_s)
        clearance = x - end - self.cutoff_radius
        return end - start <= MAX_DIFFUSION_FRACTION * max(sigma, clearance / 4)

    def integrate_tick(self, age: int, distance: float, y: float, travel: float) -> float:
        """Return the kernel's mean over the tick of that `age`, at `distance` from the spot."""
        period_s = self.motion.period_s
        max_width = math.sqrt(2 * self.diffusivity) * period_s / (2 * travel + 1e-300)
        u, last, total = math.sqrt(age * period_s), math.sqrt((age + 1) * period_s), 0.0
        while last - u > 1e-12 * last:
            width = min(max(u, self.min_root_age), max_width, last - u)
            for i in range(len(_NODES)):
                root = u + width * _NODES[i]
                x = distance + travel * (root * root / period_s - age)
                total += 2 * root * width * _WEIGHTS[i] * self.evaluate_kernel(x, y, root * root)
            u += width
        return total / period_s

    def evaluate_kernel(self, x: float, y: float, age_s: float) -> float:
        variance = 2 * self.diffusivity * age_s
        if x > self.cutoff_radius and (x - self.cutoff_radius) ** 2 > 40 * variance:
            return 0.0
        return self.irradiance.evaluate(x, y, variance) * compute_depth_kernel(
            0.0, variance, self.thickness
        )
