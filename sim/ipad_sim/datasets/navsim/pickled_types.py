"""nuPlan's classes that both metric caches and synthetic scenes may name."""

ACTORS = "nuplan.common.actor_state"

TRACKED_OBJECT_TYPES = frozenset(
    {
        f"{ACTORS}.agent.Agent",
        f"{ACTORS}.oriented_box.OrientedBox",
        f"{ACTORS}.scene_object.SceneObjectMetadata",
        f"{ACTORS}.state_representation.Point2D",
        f"{ACTORS}.state_representation.StateSE2",
        f"{ACTORS}.state_representation.StateVector2D",
        f"{ACTORS}.state_representation.TimePoint",
        f"{ACTORS}.static_object.StaticObject",
        f"{ACTORS}.tracked_objects.TrackedObjects",
        f"{ACTORS}.tracked_objects_types.TrackedObjectType",
        "nuplan.planning.simulation.observation.observation_type.DetectionsTracks",
    }
)
