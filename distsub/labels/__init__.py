"""What users say about their files: classes and landmarks, from folders, CSV and PSB's .cla."""
