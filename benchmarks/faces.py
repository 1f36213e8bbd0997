"""Registering a scan, on one core, beside Open3D's ICP to the same average face."""

import numpy as np
import open3d
from scipy.spatial import KDTree
from threadpoolctl import threadpool_limits

import distsub
from benchmarks.common import best, show
from distsub.faces import grid
from distsub.faces.registration import Model, registrations
from distsub.formats.scans import read_points
from distsub.geometry.mesh import affine

ICP = open3d.pipelines.registration


def cloud(points):
    return open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points))


def main(bench):
    distsub.index(bench.data / "faces", bench.work / "faces", kind="face")
    average = distsub.Index(bench.work / "faces").gallery.snapshot.template["average"]
    model, surface = Model.of(average), np.dstack([grid.X, grid.Y, average])[grid.INSIDE]
    target, tree = cloud(surface), KDTree(surface)
    target.normals = open3d.utility.Vector3dVector(grid.normals(average)[grid.INSIDE])
    scans = [read_points(path.name, path.read_bytes())[0] for path in sorted((bench.data / "faces").glob("*/0.xyz"))]

    def ours():
        return [next(registrations(scan, model))[1] for scan in scans]

    # Open3D cannot find a face, so it starts with the nose where we found it, and only turns the head.
    starts = [affine(np.eye(3), -np.linalg.inv(pose)[:3, 3]) for pose in ours()]

    def theirs(iterations):
        rule, stop = (
            ICP.TransformationEstimationPointToPlane(ICP.CauchyLoss(3)),
            ICP.ICPConvergenceCriteria(max_iteration=iterations),
        )
        return [
            ICP.registration_icp(cloud(scan), target, 10, start, rule, stop).transformation
            for scan, start in zip(scans, starts, strict=True)
        ]

    def residual(poses):
        """From the average face to the nearest point of each scan, in mm."""
        placed = (scan @ pose[:3, :3].T + pose[:3, 3] for scan, pose in zip(scans, poses, strict=True))
        return np.mean([np.median(KDTree(each).query(tree.data)[0]) for each in placed])

    def ours_from_start():
        return [
            next(registrations(scan, model, np.linalg.inv(start)))[1] for scan, start in zip(scans, starts, strict=True)
        ]

    with threadpool_limits(1):
        for name, register in (("from the same start", ours_from_start), ("with the search", ours)):
            seconds, work = best(register) / len(scans), f"a Kinect scan, {name}: {residual(register()):.2f} mm"
            for iterations in (2, 3, 5, 30):
                peer = f"Open3D, {iterations} iterations: {residual(theirs(iterations)):.2f} mm"
                show(work, seconds, peer, best(lambda n=iterations: theirs(n)) / len(scans))
